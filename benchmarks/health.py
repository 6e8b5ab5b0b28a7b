"""A health check of a healthy fleet."""

import time
from statistics import median

from benchmarks.bench import Bench, Figure
from benchmarks.fleet import BOXES


async def events(bench: Bench) -> int:
    client, total = (await bench.fleet.workflows()).client, 0
    for box in await bench.fleet.statuses("active"):
        total += (await client.get_workflow_handle(str(box.customer_id)).describe()).history_length
    return total


async def seconds(bench: Bench) -> float:
    began = time.monotonic()
    if error := (await bench.fleet.check_health()).error:
        raise RuntimeError(error)
    return time.monotonic() - began


async def median_seconds(bench: Bench) -> float:
    return median([await seconds(bench) for _ in range(3)])


async def run(bench: Bench) -> list[Figure]:
    count, before = await bench.fleet_of(BOXES), await events(bench)
    return [
        Figure(f"Health check of {count} boxes, median", await median_seconds(bench), limit=3),
        Figure("Events that it added to customers' histories", await events(bench) - before, "events", limit=0),
    ]
