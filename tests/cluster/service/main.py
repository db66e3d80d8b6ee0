"""A web service that reports its failures through Sentry's SDK, which never retries."""

import sentry_sdk
from flask import Flask, request
from shop.shipping import cost_per_item

app = Flask(__name__)


@app.post("/price")
def price() -> dict[str, str]:
    order = request.get_json()
    return {"perItem": cost_per_item(order["zone"], order["weights"])}


if __name__ == "__main__":
    sentry_sdk.init()
    app.run(host="0.0.0.0", port=8080)
