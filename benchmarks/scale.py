"""One worker with 500 customers, and then with 5,000."""

import asyncio
import time
from statistics import median

import psutil

from benchmarks import cli
from benchmarks.bench import Bench, Figure

_SMALL, _LARGE = 500, 5000
_IDLE_SECONDS = 30


async def _sweep(bench: Bench) -> float:
    began = time.monotonic()
    await bench.fleet.check_health()
    return time.monotonic() - began


async def _times(bench: Bench, count: int) -> dict[str, float]:
    await bench.fleet_of(count)
    one = (await bench.fleet.statuses("active"))[0].customer_id
    commands = (("status", one), ("list",), ("restart", one), ("plan",), ("capacity",), ("doctor",))
    times = {f"clawctl {command[0]}": cli.seconds(*command) for command in commands}
    return {"Health check": median([await _sweep(bench) for _ in range(3)]), **times}


async def run(bench: Bench) -> list[Figure]:
    """It must come before any suite that makes more than 500 boxes."""
    small, large = await _times(bench, _SMALL), await _times(bench, _LARGE)
    worker = psutil.Process(bench.stack.pid("worker"))
    worker.cpu_percent()
    await asyncio.sleep(_IDLE_SECONDS)
    figures = [
        Figure(f"{name}, {count} boxes", times[name], limit=5 if (name, count) == ("Health check", _LARGE) else None)
        for name in small
        for count, times in ((_SMALL, small), (_LARGE, large))
    ]
    return [
        *figures,
        Figure("Growth of the health check", large["Health check"] / small["Health check"], "times", limit=12),
        Figure("The idle worker's CPU", worker.cpu_percent(), "% of a core", limit=2),
        Figure("The worker's memory", worker.memory_info().rss / 10**6, "MB", limit=500),
    ]
