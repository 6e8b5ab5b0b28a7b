import asyncio
import json
import os
import sys

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from devstack import ports


async def address(admin, customer, **query):
    return (await admin.post(f"/customers/{customer.id}/events-link", json=query)).json()["url"]


async def statuses_until(socket, last):
    seen = []
    while last not in seen:
        seen.append(json.loads(await asyncio.wait_for(socket.recv(), 30))["status"])
    return seen


@pytest.fixture
async def replica(world):
    """The address of a second portal."""
    web = ports.pick_free([])
    env = os.environ | {"CLAW_WEB_PORT": str(web), "CLAW_HTTP_PORT": str(ports.pick_free([web]))}
    command = (sys.executable, "-m", "starter.cli", "serve", "portal")
    process = await asyncio.create_subprocess_exec(*command, env=env, stderr=asyncio.subprocess.PIPE)
    try:
        assert b"listening" in await process.stderr.readline()
        yield f"127.0.0.1:{web}"
    finally:
        process.terminate()
        assert await process.wait() == 0


async def test_every_replica_gives_the_state_and_then_each_change_of_that_box_alone(world, admin, customer, replica):
    url = await address(admin, customer)
    async with connect(url) as one, connect(url.replace(url.split("/")[2], replica)) as two:
        assert [await statuses_until(each, "pending") for each in (one, two)] == [["pending"]] * 2
        await world.active_customer()
        await customer.do("provision", tier="starter")
        for kind in ("suspend", "destroy"):
            await customer.do(kind)
        changes = ["provisioning", "active", "updating", "suspended", "destroying", "destroyed"]
        assert [await statuses_until(each, "destroyed") for each in (one, two)] == [changes] * 2


async def test_a_socket_closes_when_its_token_expires(admin, active):
    async with connect(await address(admin, active, minutes=0.05)) as socket:
        event = json.loads(await socket.recv())
        assert (event["status"], event["tier"], event["holds"]) == ("active", "starter", [])
        with pytest.raises(ConnectionClosed, match="4401"):
            await socket.recv()


@pytest.mark.disruptive
async def test_a_change_made_while_the_portal_was_not_listening_still_arrives(world, admin, active):
    async with connect(await address(admin, active)) as socket:
        await socket.recv()
        await world.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'SELECT'")
        await active.do("suspend")
        assert (await statuses_until(socket, "suspended"))[-1] == "suspended"
