"""Signal to `active`: alone, in a burst, and behind boxes that wait on slow pods."""

import asyncio
from statistics import median

from benchmarks import floor
from benchmarks.bench import Bench, Figure

_SAMPLES = 21
_BURST = 200
_SLOW_BOXES = 1000
# Lets the controllers finish with one measurement's objects before the next begins.
_SETTLE_SECONDS = 3


async def run(bench: Bench) -> list[Figure]:
    await bench.provision(5)
    single = median([await bench.provision(1) for _ in range(_SAMPLES)])
    single_floor = median([await floor.provision(bench, 1) for _ in range(_SAMPLES)])
    floor_before = await floor.provision(bench, _BURST)
    await asyncio.sleep(_SETTLE_SECONDS)
    burst = await bench.provision(_BURST)
    await asyncio.sleep(_SETTLE_SECONDS)
    burst_floor = min(floor_before, await floor.provision(bench, _BURST))
    return [
        Figure("One provision, median", single, limit=0.4),
        Figure("One provision at the floor, median", single_floor),
        Figure(f"Burst of {_BURST}", burst),
        Figure(f"Burst of {_BURST} at the floor, best of two", burst_floor),
        Figure("Burst against the floor", burst / burst_floor, "times", limit=4),
    ]


async def run_behind_slow_pods(bench: Bench) -> list[Figure]:
    await bench.stack.set_image("*", "slow-pull", seconds=3600, pods=_SLOW_BOXES)
    slow = await bench.customers(_SLOW_BOXES)
    await bench.signal_provision(slow)
    query = "SELECT count(*) FROM claw_commands WHERE progress LIKE '%image pull%'"
    async with bench.fleet.database.connection() as db, asyncio.timeout(280):
        while await db.fetchval(query) < _SLOW_BOXES:
            await asyncio.sleep(1)
    behind = median([await bench.provision(1) for _ in range(_SAMPLES)])
    await bench.stack.set_image("*", "ok")
    await bench.until(slow, "active")
    return [Figure(f"One provision while {_SLOW_BOXES} boxes wait, median", behind, limit=0.4)]
