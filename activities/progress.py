"""Keeps a slow step from being silent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from temporalio import activity

from adapters.postgres import jobs
from adapters.postgres.database import Database
from domain.errors import Outage
from domain.work import Work

_BEAT_SECONDS = 2


@asynccontextmanager
async def reporting_progress(database: Database, work: Work) -> AsyncIterator[Callable[[str], None]]:
    """Heartbeats with the last report, and copies each new one to the job, where `clawctl` reads it."""
    latest = ""

    def report(text: str) -> None:
        nonlocal latest
        latest = text

    async def note(text: str) -> None:
        # Progress is no reason to fail a step.
        with suppress(Outage):
            if work.job_id:
                async with database.connection() as db:
                    await jobs.note_progress(db, work.job_id, f"undoing: {text}" if work.restoring else text)

    async def beat() -> None:
        noted = ""
        while True:
            await asyncio.sleep(_BEAT_SECONDS if noted else _BEAT_SECONDS / 4)
            if not activity.info().is_local:
                activity.heartbeat(latest)
            if latest != noted:
                await note(noted := latest)

    beating = asyncio.create_task(beat())
    try:
        yield report
    except Outage as error:
        await note(f"retrying: {error}")
        raise
    finally:
        beating.cancel()
