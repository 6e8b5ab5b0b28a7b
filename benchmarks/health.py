"""A health check of a healthy fleet."""

import time
from statistics import median

from benchmarks.bench import Bench, Figure
from benchmarks.fleet import BOXES


async def _events(bench: Bench) -> int:
    client, total = (await bench.fleet.workflows()).client, 0
    for box in await bench.fleet.statuses("active"):
        total += (await client.get_workflow_handle(str(box.customer_id)).describe()).history_length
    return total


async def run(bench: Bench) -> list[Figure]:
    await bench.fleet_of(BOXES)
    before, seconds = await _events(bench), []
    for _ in range(3):
        began = time.monotonic()
        report = await bench.fleet.check_health()
        seconds.append(time.monotonic() - began)
    return [
        Figure(f"Health check of {report.ready} ready boxes, median", median(seconds), limit=3),
        Figure("Events that it added to customers' histories", await _events(bench) - before, "events", limit=0),
    ]
