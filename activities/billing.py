"""Compares boxes with Stripe: one customer's inside their workflow, and the whole fleet's daily."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import islice
from uuid import UUID

from temporalio import activity

from activities.progress import heartbeating
from activities.reporting import Reporter
from adapters.postgres import billing, boxes, entitlements, jobs, outbox
from adapters.postgres.billing import Account
from adapters.postgres.database import Connection, Database, all_or_refused
from adapters.settings import BillingSettings
from adapters.stripe import Stripe
from adapters.temporal import Workflows
from domain.billing import Decision, decide
from domain.errors import Outage, Refused
from domain.fleet_work import LISTED, Comparison, ComparisonReport
from domain.lifecycle import Order
from domain.readiness import Cause
from domain.subscriptions import Hint, Subscription
from domain.work import Moment

# The customer's commands wait for as long.
_FETCH_SECONDS = 6
_FIRST_RETRY, _SLOWEST_RETRY = timedelta(seconds=5), timedelta(minutes=10)


class Billing:
    def __init__(
        self,
        database: Database,
        stripe: Stripe,
        workflows: Workflows,
        settings: BillingSettings,
        report: Reporter,
    ) -> None:
        self._database, self._stripe, self._workflows = database, stripe, workflows
        self._settings, self._report = settings, report

    @activity.defn
    async def review_billing(self, moment: Moment) -> bool:
        """Fetch the customer's subscriptions and queue what they call for. An outage only puts that off."""
        async with self._database.connection() as db:
            account = await billing.account(db, moment.customer_id)
        try:
            return await self._decide(moment, account, await self._fetch(moment.customer_id, account))
        except (Outage, Refused) as error:
            cause = Cause.STRIPE_UNREACHABLE if isinstance(error, Outage) else Cause.BILLING_DOUBT
            due = moment.now + min(_FIRST_RETRY * 2 ** min(account.failures, 10), _SLOWEST_RETRY)
            async with self._database.transaction() as db:
                await billing.reviewed(db, moment.customer_id, account, due, failed=True)
                await self._report.alert(db, cause, str(error), [moment.customer_id], moment.now)
            return False

    async def _decide(self, moment: Moment, account: Account, subscriptions: list[Subscription]) -> bool:
        async with self._database.connection() as db, all_or_refused(db):
            await boxes.lock(db, moment.customer_id)
            state = await boxes.load(db, moment.customer_id)
            decision = decide(state.box, state.funding, subscriptions, self._settings.policy(), moment.now)
            # A queued command would change the box under the decision. The review stays due.
            if await jobs.any_waiting(db, moment.customer_id):
                return False
            if not await billing.reviewed(db, moment.customer_id, account, decision.due, failed=False):
                return False
            await self._carry_out(db, state, decision, moment.now)
        return True

    async def _fetch(self, customer_id: UUID, account: Account) -> list[Subscription]:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                found = [s for payer in account.stripe_customer_ids async for s in self._stripe.subscriptions(payer)]
                return (await self._by_customer(found)).get(customer_id, [])
        except TimeoutError:
            raise Outage(f"Stripe did not answer in {_FETCH_SECONDS}s") from None

    async def _carry_out(self, db: Connection, state: boxes.State, decision: Decision, now: datetime) -> None:
        customer_id = state.box.customer_id
        await billing.remember(db, customer_id, decision.funding)
        if decision.funding.plan:
            await entitlements.follow(db, state.box, decision.funding.plan, state.catalog)
        for command in decision.commands:
            await jobs.add(db, customer_id, Order(command=command, by_hand=False), "billing", arrived=True)
        for notice in decision.notices:
            await outbox.tell_customer(db, customer_id, notice)
        if decision.doubts:
            await self._report.alert(db, Cause.BILLING_DOUBT, "; ".join(decision.doubts), [customer_id], now)

    @activity.defn
    async def compare_with_stripe(self, comparison: Comparison) -> ComparisonReport:
        """Hint the workflows whose boxes differ from Stripe. Each then fetches and decides for itself."""
        if not self._stripe.configured:
            return ComparisonReport(error="Stripe is not configured; set CLAW_STRIPE_API_KEY")
        async with heartbeating():
            try:
                owned = await self._by_customer([each async for each in self._stripe.subscriptions()])
            except Outage as error:
                await self._alert(Cause.STRIPE_UNREACHABLE, str(error))
                if comparison.by_hand:
                    return ComparisonReport(error=str(error))
                raise
            differing, at_risk, funded = await self._differences(owned)
            report = ComparisonReport(
                subscriptions=sum(map(len, owned.values())),
                differing=len(differing),
                some=dict(islice(differing.items(), LISTED)),
            )
            plausible = max(self._settings.implausible_count, self._settings.implausible_share * funded)
            if at_risk > plausible and not comparison.force:
                fault = (
                    f"{at_risk} of {funded} paid boxes would be stopped, or are unknown to Stripe, so nothing was "
                    "changed; check the API key, and if all is right run `clawctl billing compare --force`"
                )
                await self._alert(Cause.COMPARISON_STOPPED, fault)
                return report.but(error=fault)
            for customer_id in differing:
                await self._workflows.hint(customer_id, "comparison")
                # Each hint costs two or three requests to Stripe.
                await asyncio.sleep(2 / self._settings.stripe_requests_per_second)
        return report

    async def _by_customer(self, subscriptions: list[Subscription]) -> dict[UUID, list[Subscription]]:
        async with self._database.connection() as db:
            owners = await billing.owners(db, [each.id for each in subscriptions])
        owned: defaultdict[UUID, list[Subscription]] = defaultdict(list)
        for each in subscriptions:
            if owner := owners.get(each.id) or await self._link(each):
                owned[owner].append(each)
        return owned

    async def _link(self, subscription: Subscription) -> UUID | None:
        """Its checkout's event is late or lost, and its Stripe customer may pay for several of ours."""
        hint = Hint(subscription_id=subscription.id, stripe_customer_id=subscription.stripe_customer_id)
        async with self._database.connection() as db:
            if subscription.status in ("canceled", "incomplete_expired") and not await billing.likely_owner(db, hint):
                return None
        claimed_by = await self._stripe.checkout_claimant(subscription.id)
        async with self._database.connection() as db:
            return await billing.link(db, hint.but(claimed_by=claimed_by))

    async def _differences(self, owned: dict[UUID, list[Subscription]]) -> tuple[dict[UUID, str], int, int]:
        """Who differs, and how; how many boxes that puts at risk; and how many boxes are funded."""
        differing, at_risk, funded, now = {}, 0, 0, datetime.now(UTC)
        async with self._database.connection() as db:
            for state in await boxes.load_many(db, list({*owned, *await billing.funded(db)})):
                customer_id = state.box.customer_id
                found = owned.get(customer_id, [])
                decision = decide(state.box, state.funding, found, self._settings.policy(), now)
                if decision.commands or decision.doubts or decision.funding != state.funding:
                    differing[customer_id] = decision.summary()
                if state.funding.plan and state.box.status.provisioned:
                    funded += 1
                    at_risk += decision.stops_the_box or state.funding.plan.id not in (each.id for each in found)
        return differing, at_risk, funded

    async def _alert(self, cause: Cause, message: str) -> None:
        async with self._database.transaction() as db:
            await self._report.alert(db, cause, message)
