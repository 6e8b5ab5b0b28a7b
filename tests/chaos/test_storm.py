import pytest

from tests.chaos.promises import PROMISES, broken
from tests.chaos.script import Payer
from tests.chaos.storm import MARKER, storm
from tests.world import eventually

CLAIM, QUOTA = "persistentvolumeclaims/openclaw-state", "resourcequotas/tier-limits"


@pytest.mark.disruptive
async def test_a_short_storm_breaks_no_promise_and_the_checker_finds_one_planted_fault_of_each_kind(world):
    async with storm(world, seed=0, customers=12, steps=120, kills=5, calm_seconds=150) as (calm, mayhem):
        assert await broken(calm) == {}
        await plant(world, calm, mayhem)
        assert set(await broken(calm)) == {promise.__name__ for promise in PROMISES}


async def plant(world, calm, mayhem):
    payer, pending = await world.customer(), await world.customer()
    calm.customers += [payer, pending]
    calm.payers[payer.id] = Payer("starter", subscribed=True)
    await payer.stripe("checkout", "starter")
    await pending.do("update")
    await world.api.delete(payer.path(CLAIM))
    await payer.do("restart")
    await eventually(payer.warmed_up)
    await mayhem.stop_workers()

    await world.stack.stripe.change(payer.id, "pro", deliver=False)
    calm.payers[payer.id].tier = "pro"
    await world.sql("DELETE FROM operator_jobs WHERE (customer_id, command_id) = ($1, $2)", *calm.accepted[0])
    await payer.edit(QUOTA, {"spec": {"hard": dict.fromkeys((await payer.get(QUOTA))["spec"]["hard"], "9000000000")}})
    await eventually(lambda: doubled(payer))
    await world.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": pending.namespace}})
    await world.sql(
        "INSERT INTO proxy_tokens (customer_id, box_id, token_hash) VALUES ($1, $2, $3)",
        *(pending.id, (await pending.box()).box_id, pending.email),
    )
    await pending.signal("wake", MARKER)
    await world.sql("UPDATE operator_jobs SET note = $2 WHERE customer_id = $1", pending.id, MARKER)
    world.stack.log("worker").with_name("planted.log").write_text(MARKER)


async def doubled(customer):
    await customer.edit("deployments/openclaw-gateway", {"spec": {"replicas": 2}})
    return len(await customer.pods()) == 2
