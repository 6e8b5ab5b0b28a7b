import asyncio
import random

import pytest

from tests.world import clawctl, eventually, run

pytestmark = pytest.mark.disruptive
TIERS = ("starter", "pro", "team")


async def live_through(world, seed):
    """A random history in Stripe, whose events are shuffled, repeated and dropped. Returns what should be."""
    rng, customer, stripe = random.Random(seed), await world.customer(), world.stack.stripe
    events, live, tier, failures, unpaid_end = [], False, None, 0, False
    for _ in range(rng.randint(2, 9)):
        action = rng.choice(("fail", "fail", "fail", "pay", "change", "cancel")) if live else "checkout"
        arguments, options = (), {"shape": rng.choice(("current", "pre-basil"))} if action == "checkout" else {}
        if action in ("checkout", "change"):
            arguments = (tier := rng.choice([other for other in TIERS if other != tier]),)
        events += (await getattr(stripe, action)(customer.id, *arguments, deliver=False, **options))["events"]
        live, unpaid_end = action != "cancel", failures > 0
        failures = failures + 1 if action == "fail" else failures if action == "change" else 0
        rng.shuffle(events)
        for _ in range(rng.randint(0, len(events))):
            event = events.pop()
            for _ in range(rng.choice((0, 0, 1, 2))):
                assert await stripe.send(event) == 200
    if live and failures < 3:
        return customer, {"active"}, tier
    # A box whose whole paid life was missed is never made.
    return customer, {"pending", "suspended" if live or unpaid_end else "destroyed"}, tier if live else None


async def test_after_the_comparison_each_box_matches_stripe_whatever_became_of_the_events(world):
    cases = await asyncio.gather(*(live_through(world, seed) for seed in range(24)))
    await asyncio.gather(*(customer.settled() for customer, _, _ in cases))
    await world.stack.stripe.set_faults(rate_limit=2)
    assert (await world.fleet.compare_with_stripe(force=True)).differing
    await asyncio.gather(*(customer.settled() for customer, _, _ in cases))
    for seed, (customer, statuses, tier) in enumerate(cases):
        status = await customer.status()
        assert status in statuses, (seed, await customer.jobs())
        await customer.assert_is(status, tier)
    assert (await world.fleet.compare_with_stripe()).differing == 0


async def test_an_implausible_comparison_stops_and_alerts_until_it_is_forced(world):
    customers = await asyncio.gather(*(world.customer() for _ in range(8)))
    await asyncio.gather(*(customer.stripe("checkout", "starter") for customer in customers))
    await world.stack.stripe.set_faults(empty=True)
    assert "unknown to Stripe" in (await clawctl("billing", "compare")).err
    await world.stack.stripe.set_faults()
    for customer in customers:
        await world.stack.stripe.set_status(customer.id, "unpaid", deliver=False)
    refusal = (await clawctl("billing", "compare")).err
    assert ("nothing was changed" in refusal, f"{customers[0].id}  suspend" in refusal) == (True, True)
    assert {await customer.status() for customer in customers} == {"active"}
    assert "billing comparison stopped" in [incident.cause for incident in await world.fleet.incidents()]
    assert (await clawctl("billing", "compare", "--force", "--json")).json["differing"] == 8
    for customer in customers:
        await eventually(customer.status, "suspended")


async def test_while_stripe_is_away_commands_run_and_the_hint_is_kept(world, customer):
    await customer.stripe("checkout", "starter")
    await world.stack.stripe.set_faults(fail=1000)
    await customer.stripe("change", "pro")
    await customer.do("restart")
    assert await customer.incidents() == ["Stripe unreachable"]
    assert "Stripe answered 500" in (await clawctl("billing", "compare")).err
    await world.stack.stripe.set_faults()

    async def tier():
        return (await customer.box()).tier

    await eventually(tier, "pro")


async def test_a_mail_outage_delays_no_job_and_each_mail_goes_out_once_afterwards(world, customer):
    await world.stack.kill("mailpit")
    for kind, fields in (("provision", {"tier": "pro"}), ("suspend", {}), ("reactivate", {})):
        await customer.do(kind, **fields)
    await run("temporal", "workflow", "reset", "-w", customer.id, "--type", "FirstWorkflowTask", "--reason", "test")
    await customer.do("restart")
    await world.stack.start("mailpit")
    await eventually(customer.subjects, ["Your agent is live", "Your agent is suspended", "Your agent is back online"])
