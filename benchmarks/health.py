"""A health check of a healthy fleet."""

import asyncio
import time
from statistics import median

from benchmarks.bench import Bench, Figure

_BOXES = 2000


async def _events(bench: Bench) -> int:
    client, total = (await bench.fleet.workflows()).client, 0
    for box in await bench.fleet.statuses("active"):
        total += (await client.get_workflow_handle(str(box.customer_id)).describe()).history_length
    return total


async def run(bench: Bench) -> list[Figure]:
    if (lacking := _BOXES - len(await bench.fleet.statuses("active"))) > 0:
        await bench.provision(lacking)
    async with bench.fleet.database.connection() as db:
        while await db.fetchval("SELECT count(*) FROM claw_outbox"):
            await asyncio.sleep(1)
    before, seconds = await _events(bench), []
    for _ in range(3):
        began = time.monotonic()
        report = await bench.fleet.check_health()
        seconds.append(time.monotonic() - began)
    return [
        Figure(f"Health check of {report.ready} ready boxes, median", median(seconds), limit=3),
        Figure("Events that it added to customers' histories", await _events(bench) - before, "events", limit=0),
    ]
