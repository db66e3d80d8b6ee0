"""Reports several kinds of failure with Sentry's SDK. Usage: sentry_client.py DSN SECRET"""

import logging
import sys

import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration


def unit_price(total, quantity):
    return total / quantity


def checkout():
    try:
        unit_price(10, 0)
    except ZeroDivisionError as error:
        raise ValueError("the cart is empty") from error


def connect(password):
    raise ConnectionError(f"no route to postgres://shop:{password}@db/orders")


dsn, secret = sys.argv[1:]
sentry_sdk.init(
    dsn,
    release="cart@1.4.0",
    environment="staging",
    traces_sample_rate=1.0,
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
)
sentry_sdk.set_user({"email": "ada@example.com"})
sentry_sdk.set_tag("region", "north")
sentry_sdk.add_breadcrumb(category="auth", message=f"sent api_key={secret}")

with sentry_sdk.start_span(name="no failure"):
    pass

for order in (17, 18):
    logging.getLogger("orders").error("order %s is late", order)

with sentry_sdk.new_scope() as scope:
    scope.fingerprint = ["database"]
    scope.add_attachment(bytes=f"password: {secret}\n".encode(), filename="db.yml")
    try:
        connect(secret)
    except ConnectionError:
        sentry_sdk.capture_exception()

checkout()
