"""Webhook replies at a steady rate, while the events provision boxes."""

import asyncio
import time
from statistics import median, quantiles
from typing import Any

from benchmarks.bench import Bench, Figure

_RATE = 25
_CHECKOUTS = 125


async def run(bench: Bench) -> list[Figure]:
    stripe, customer_ids, events = bench.stack.stripe, await bench.customers(_CHECKOUTS), []
    for customer_id in customer_ids:
        # The checkout's own event first, so that none of the others is ignored as nobody's.
        events += reversed((await stripe.checkout(customer_id, "starter", deliver=False))["events"])

    async def send(number: int, event: Any) -> float:
        await asyncio.sleep(number / _RATE)
        began = time.monotonic()
        if (status := await stripe.send(event)) != 200:
            raise RuntimeError(f"the webhook answered {status}")
        return (time.monotonic() - began) * 1000

    replies = await asyncio.gather(*(send(number, event) for number, event in enumerate(events)))
    await bench.until(customer_ids, "active")
    return [
        Figure(f"Webhook reply at {_RATE} a second, median of {len(replies)}", median(replies), "ms"),
        Figure("Webhook reply, p99", quantiles(replies, n=100)[98], "ms", limit=250),
    ]
