"""Maintains one ticket for each bug of a project, by subscribing to Inquest's events on NATS.

    pip install nats-py   # on Python 3.11 or later
    NATS_PASSWORD=... python tickets.py nats://HOST:4222 shop tickets.db

This example uses an SQLite file instead of a real issue tracker. An event may be delivered twice, so
the event's id is stored in the same transaction as its effect. The event is acknowledged only after
that transaction has committed.
"""

import argparse
import asyncio
import json
import os
import sqlite3
from typing import Any

import nats
from nats.js.api import ConsumerConfig

SCHEMA = """
CREATE TABLE IF NOT EXISTS tickets (number INTEGER PRIMARY KEY, bucket UNIQUE, title, state);
CREATE TABLE IF NOT EXISTS comments (bucket, text);
CREATE TABLE IF NOT EXISTS seen (id PRIMARY KEY);
"""
STATES = {
    "bucket.created": "open",  # This event is also published when a merge is undone.
    "bucket.reopened": "open",
    "bucket.regressed": "open",
    "bucket.resolved": "closed",
    "bucket.ignored": "closed",
    "bucket.expired": "closed",
}


def update(db: sqlite3.Connection, bucket: str, state: str | None, comment: str) -> None:
    db.execute("UPDATE tickets SET state = coalesce(?, state) WHERE bucket = ?", (state, bucket))
    if comment:
        db.execute("INSERT INTO comments VALUES (?, ?)", (bucket, comment))


def handle(db: sqlite3.Connection, event: dict[str, Any]) -> None:
    kind, data = event["type"].removeprefix("inquest."), event["data"]
    is_new = db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (event["id"],)).rowcount
    if not is_new:
        return
    if kind == "investigation.finished":
        investigation = data["investigation"]
        update(db, investigation["bucket"]["name"], None, investigation["verdict"]["summary"])
    elif kind.startswith("bucket."):
        bucket, change = data["bucket"], data.get("change", {})
        db.execute(
            "INSERT OR IGNORE INTO tickets (bucket, title, state) VALUES (?, ?, 'open')",
            (bucket["name"], bucket["signature"]),
        )
        update(db, bucket["name"], STATES.get(kind), change.get("summary", ""))
        if kind == "bucket.merged":
            for other in change["otherBuckets"]:
                update(db, other, "duplicate", f"It is a part of {bucket['signature']}.")
        elif kind == "bucket.split":
            for other in change["otherBuckets"]:
                update(db, other, "open", f"It is no longer a part of {bucket['signature']}.")


async def follow(url: str, project: str, db: sqlite3.Connection, until_idle: bool) -> None:
    client = await nats.connect(
        url,
        user=project,
        password=os.environ.get("NATS_PASSWORD"),
        inbox_prefix=f"_INBOX_{project}",
        max_reconnect_attempts=0 if until_idle else -1,
    )
    events = await client.jetstream().pull_subscribe(
        f"inquest.events.{project}.>",
        stream="INQUEST_EVENTS",
        durable=f"{project}_tickets",
        # Receive one event at a time, so that a redelivered event stays in order.
        config=ConsumerConfig(max_ack_pending=1),
    )
    while True:
        try:
            [message] = await events.fetch(timeout=1)
        except TimeoutError:
            if until_idle:
                return await client.close()
            continue
        with db:
            handle(db, json.loads(message.data))
        await message.ack()


def main() -> None:
    parser = argparse.ArgumentParser(description="Keeps one ticket for each bug.")
    for name in ["url", "project", "file"]:
        parser.add_argument(name)
    parser.add_argument("--until-idle", action="store_true", help="then list the tickets")
    args = parser.parse_args()
    db = sqlite3.connect(args.file)
    db.executescript(SCHEMA)
    asyncio.run(follow(args.url, args.project, db, args.until_idle))
    for number, bucket, title, state in db.execute("SELECT * FROM tickets").fetchall():
        print(f"#{number} {state} {title}")
        for (text,) in db.execute("SELECT text FROM comments WHERE bucket = ?", (bucket,)):
            print(f"    {text}")


if __name__ == "__main__":
    main()
