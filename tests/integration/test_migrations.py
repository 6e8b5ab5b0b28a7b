import asyncio
import os
from pathlib import Path

import pytest
from pydantic import SecretStr

import adapters.postgres
from adapters.catalog_file import read_catalog
from adapters.keyring import KeyRing
from adapters.postgres import catalogs
from adapters.postgres.database import Database
from adapters.postgres.migrate import migrate
from domain.commands import Command, Kind
from domain.errors import Refused
from starter.client import Fleet
from tests.world import bot_token

MIGRATIONS = sorted(path.stem for path in Path(adapters.postgres.__file__).with_name("migrations").glob("*.sql"))


async def test_workers_that_start_together_apply_each_migration_once(world):
    async with world.scratch_database() as url:
        applied = await asyncio.gather(*(asyncio.to_thread(migrate, SecretStr(url)) for _ in range(3)))
    assert sorted(applied) == [[], [], MIGRATIONS]


async def test_an_existing_platform_database_is_taken_over_whole(world):
    token = bot_token()
    async with world.scratch_database() as url, Database.open(SecretStr(url)) as database:
        async with database.connection() as db:
            await db.execute(Path(__file__).with_name("existing_platform.sql").read_text().replace("BOT_TOKEN", token))

            async def rows():
                tables = ("customers", "subscriptions", "boxes", "operator_jobs", "bundles")
                return [dict(await db.fetchrow(f"SELECT * FROM {table} -- {len(before)}")) for table in tables]

            before = []
            before = await rows()
            await asyncio.to_thread(migrate, SecretStr(url))
            assert all(old.items() <= new.items() for old, new in zip(before, await rows(), strict=True))
            await db.execute(
                """
                INSERT INTO boxes (customer_id, k8s_namespace, status)
                SELECT customer_id, k8s_namespace, 'destroyed' FROM boxes
                """
            )

        async with database.transaction() as db:
            await catalogs.publish(db, read_catalog(Path(os.environ["CLAW_CATALOG"])), "test")
        fleet = Fleet(database, KeyRing(), "test")
        customer_id = await fleet.resolve("old@example.com")
        box = await fleet.status(customer_id)
        assert (box.status, box.tier) == ("active", "pro")
        assert token not in str(await fleet.jobs(customer_id, 10))
        with pytest.raises(Refused, match="another operator made this box"):
            await fleet.submit(customer_id, Command(kind=Kind.DESTROY))
