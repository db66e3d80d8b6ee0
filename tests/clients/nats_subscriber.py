"""Deletes a subscriber's consumer, or checks that NATS rejects everything a subscriber may not do."""

import asyncio
import json
import sys

import nats


async def main(url, user, password, action):
    refusals = asyncio.Queue()
    client = await nats.connect(
        url, user=user, password=password, inbox_prefix=f"_INBOX_{user}", error_cb=refusals.put
    )
    if action == "delete":
        await client.jetstream().delete_consumer("INQUEST_EVENTS", f"{user}_tickets")
        print("deleted")
        return
    create = f"$JS.API.CONSUMER.CREATE.INQUEST_EVENTS.{user}_tickets"
    for subject in ["inquest.events.default.>", "inquest.work.>", "_INBOX.>", "$KV.>", ">"]:
        await client.subscribe(subject)
        assert "permissions violation" in str(await asyncio.wait_for(refusals.get(), 60))
    for subject in [
        create,
        f"{create}.inquest.events.default.>",
        "$JS.API.CONSUMER.MSG.NEXT.INQUEST_EVENTS.default_tickets",
        "$JS.API.STREAM.MSG.GET.INQUEST_EVENTS",
        "$KV.inquest_registry.tokens.a",
        f"inquest.events.{user}.bucket.created.a",
    ]:
        await client.publish(subject, b"{}")
        assert "permissions violation" in str(await asyncio.wait_for(refusals.get(), 60))
    wider = {"durable_name": f"{user}_tickets", "filter_subject": "inquest.events.>"}
    request = json.dumps({"stream_name": "INQUEST_EVENTS", "config": wider}).encode()
    answer = await client.request(f"{create}.inquest.events.{user}.>", request, timeout=60)
    assert "did not match" in json.loads(answer.data)["error"]["description"], answer.data
    print("all refused")


asyncio.run(main(*sys.argv[1:]))
