import asyncio

from adapters.schedules import lacks_schedules
from tests.world import clawctl, eventually


async def test_one_command_brings_everything_back_from_postgres(world):
    running, banned, unpaid, destroyed, commanded = await asyncio.gather(*(world.active_customer() for _ in range(5)))
    await asyncio.gather(
        running.do("update", {"model": "other/model"}),
        banned.do("suspend"),
        unpaid.do("suspend", hold="billing"),
        destroyed.do("destroy"),
    )
    secret = await running.secret()

    async def namespaces():
        return await world.api.list("/api/v1/namespaces", labelSelector="openclaw/customer")

    await world.stack.kill("temporal")
    for file in world.stack.directory.glob("data/temporal.db*"):
        file.unlink()
    for namespace in await namespaces():
        await world.api.delete(f"/api/v1/namespaces/{namespace['metadata']['name']}")
    await eventually(namespaces, [])
    await commanded.submit("resize", tier="team")
    await world.stack.start("temporal")

    ran = await clawctl("repair")
    assert ran.code == 0, ran.out + ran.err
    await commanded.settled()
    assert (await clawctl("plan")).code == 0
    await running.assert_is("active", model="other/model")
    await commanded.assert_is("active", "team")
    assert await running.secret() == secret
    for customer, status, holds in (
        (running, "active", []),
        (banned, "suspended", ["admin"]),
        (unpaid, "suspended", ["billing"]),
        (destroyed, "destroyed", []),
    ):
        await customer.assert_is(status)
        view = await customer.workflow.query("status")
        assert (view["status"], view["holds"]) == (status, holds)
    await eventually(lambda: lacks_schedules(world.temporal), False)
