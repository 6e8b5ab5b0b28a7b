"""The Stripe stand-in, in this process, against the official library."""

import asyncio
from uuid import uuid4

import pytest
import stripe
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from devstack.stack import Stack
from devstack.stripe.server import StripeServer
from domain.errors import Refused

PAYER = uuid4()


class Bench:
    def __init__(self, home):
        self.home = home
        self.act = Stack(home.root).stripe
        self.api = self.client(home.stripe_key.read_text())
        self.received = []
        self.reply = 200
        self.server = None

    def client(self, key):
        addresses = {"api": self.home.url("stripe")}
        return stripe.StripeClient(key, base_addresses=addresses, http_client=stripe.HTTPXClient()).v1

    async def restart(self):
        if self.server:
            await self.server.close()
        self.server = Server(StripeServer(self.home).application(), port=self.home.port("stripe"))
        await self.server.start_server()

    async def receive(self, request):
        secret = self.home.stripe_webhook_secret.read_text()
        event = stripe.Webhook.construct_event(await request.read(), request.headers["Stripe-Signature"], secret)
        if self.reply == 200:
            self.received.append(event.type)
        return web.Response(status=self.reply)

    async def after(self, action):
        outcome = await action
        return await self.api.subscriptions.retrieve_async(outcome["subscription_id"], {"expand": ["latest_invoice"]})


@pytest.fixture
async def bench(home, monkeypatch):
    monkeypatch.setattr(Stack, "pid", lambda self, name: 1)
    bench = Bench(home)
    billing = web.Application()
    billing.router.add_post("/webhooks/stripe", bench.receive)
    async with Server(billing, port=home.port("billing")):
        await bench.restart()
        yield bench
        await bench.server.close()


async def test_a_checkout_is_announced_and_leads_to_the_customer_and_tier(bench):
    made = await bench.after(bench.act.checkout(PAYER, "pro"))
    assert bench.received == [
        "customer.subscription.created",
        "customer.subscription.updated",
        "invoice.paid",
        "checkout.session.completed",
    ]
    assert (made.status, made.metadata.to_dict()) == ("active", {})
    assert made.latest_invoice.parent.subscription_details.subscription == made.id
    [session] = await bench.api.checkout.sessions.list_async({"subscription": made.id})
    assert session.metadata.openclaw_customer_id == str(PAYER)
    product = await bench.api.products.retrieve_async(made["items"].data[0].price.product)
    assert product.metadata.to_dict() == {"tier": "pro", "tokens_limit": "5000000"}
    changed = await bench.after(bench.act.change(PAYER, "gold"))
    product = await bench.api.products.retrieve_async(changed["items"].data[0].price.product)
    assert product.metadata.to_dict() == {"tier": "gold"}


async def test_failures_payment_and_cancellation_in_the_old_shape(bench):
    made = await bench.after(bench.act.checkout(PAYER, "pro", "trial", "pre-basil"))
    assert (made.status, made.latest_invoice.subscription) == ("trialing", made.id)
    for attempt in (1, 2):
        owing = await bench.after(bench.act.fail(PAYER))
        assert (owing.status, owing.latest_invoice.attempt_count) == ("past_due", attempt)
    [unpaid] = await bench.api.invoices.list_async({"subscription": made.id, "status": "open"})
    paid = await bench.after(bench.act.pay(PAYER))
    assert (paid.status, paid.latest_invoice.id) == ("active", unpaid.id)
    renewed = await bench.after(bench.act.pay(PAYER))
    assert made.current_period_start < paid.current_period_start < renewed.current_period_start
    leaving = await bench.after(bench.act.cancel(PAYER, at_period_end=True))
    assert (leaving.status, leaving.cancel_at) == ("active", renewed.current_period_end)
    await bench.act.set_status(PAYER, "unpaid")
    assert (await bench.after(bench.act.cancel(PAYER))).cancellation_details.reason == "payment_failed"
    with pytest.raises(Refused, match="is canceled"):
        await bench.act.pay(PAYER, subscription=made.id)
    with pytest.raises(Refused, match="no live subscription"):
        await bench.act.pay(PAYER)
    with pytest.raises(Refused, match="payment: "):
        await bench.act.checkout(PAYER, "pro", "barter")


@pytest.mark.parametrize(("action", "invoice", "word"), [("pay", "paid", "succeeded"), ("fail", "void", "failed")])
async def test_a_delayed_payment_is_active_either_way(bench, action, invoice, word):
    made = await bench.after(bench.act.checkout(PAYER, "pro", "delayed"))
    assert (made.status, made.latest_invoice.status, made.latest_invoice.attempt_count) == ("active", "open", 1)
    settled = await bench.after(getattr(bench.act, action)(PAYER))
    assert (settled.status, settled.latest_invoice.status) == ("active", invoice)
    assert bench.received[-1] == f"checkout.session.async_payment_{word}"


async def test_pages_run_newest_first_and_outlast_a_restart(bench):
    ids = [(await bench.act.checkout(PAYER, "pro", deliver=False))["subscription_id"] for _ in range(7)]
    await bench.act.cancel(PAYER, deliver=False)
    await bench.restart()
    page = await bench.api.subscriptions.list_async({"status": "all", "limit": 3, "expand": ["data.latest_invoice"]})
    listed = [found async for found in page.auto_paging_iter()]
    assert [found.id for found in listed] == ids[::-1]
    assert {found.latest_invoice.status for found in listed} == {"paid"}
    assert len(await bench.api.subscriptions.list_async({"customer": listed[0].customer})) == 6
    assert bench.received == []


async def test_a_refused_event_is_retried_even_after_a_restart(bench):
    bench.reply = 503
    outcome = await bench.act.checkout(PAYER, "pro")
    assert await bench.act.send(outcome["events"][0]) == 503
    await bench.restart()
    bench.reply = 200
    async with asyncio.timeout(10):
        while len(bench.received) < 4:
            await asyncio.sleep(0.05)


async def test_errors_and_faults_reach_the_library_as_its_own(bench):
    made = await bench.after(bench.act.checkout(PAYER, "pro"))
    with pytest.raises(stripe.AuthenticationError):
        await bench.client("sk_test_wrong").subscriptions.list_async()
    for bad in ({"limit": 101}, {"expand": ["data.items.data.price.product"]}, {"expand": ["data.status"]}):
        with pytest.raises(stripe.InvalidRequestError):
            await bench.api.subscriptions.list_async(bad)
    await bench.act.set_faults(fail=1, rate_limit=1, empty=True)
    for expected in (stripe.APIError, stripe.RateLimitError, stripe.InvalidRequestError):
        with pytest.raises(expected) as raised:
            await bench.api.subscriptions.list_async({"customer": made.customer})
    assert (raised.value.http_status, raised.value.code) == (400, "resource_missing")
    await bench.act.set_faults()
    assert len(await bench.api.subscriptions.list_async()) == 1
