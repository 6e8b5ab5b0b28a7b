"""`make chaos` runs this once for each seed, on a stack of its own."""

import os

from tests.chaos.promises import broken
from tests.chaos.storm import storm


async def test_a_storm_breaks_no_promise(world):
    seed = int(os.environ["CHAOS_SEED"])
    async with storm(world, seed, customers=200, steps=2000, kills=50, calm_seconds=900) as (calm, _):
        print(f"\nseed {seed}: {calm.tally}")
        assert await broken(calm) == {}
        assert all(count for name, count in calm.tally.items() if name != "mended by the comparison")
