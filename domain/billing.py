"""Decides from a customer's subscriptions as they stand now, so the order and number of events cannot matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum

from domain.box import Box, Hold
from domain.commands import Command, Kind
from domain.errors import one_line
from domain.model import Model
from domain.notices import Notice, Topic
from domain.subscriptions import Subscription

_RECHECK_DOUBTS = timedelta(minutes=10)
_SUSPEND = Command(kind=Kind.SUSPEND, hold=Hold.BILLING)
_REACTIVATE = Command(kind=Kind.REACTIVATE, hold=Hold.BILLING)
_DESTROY = Command(kind=Kind.DESTROY)


@dataclass(frozen=True)
class Policy:
    failed_attempts: int
    past_due: timedelta
    keep_data: timedelta
    warning: timedelta


class Standing(IntEnum):
    ENDED = 0
    LAPSED = 1
    GRACE = 2
    GOOD = 3


_STANDINGS = {
    "trialing": Standing.GOOD,
    "active": Standing.GOOD,
    "past_due": Standing.GRACE,
    "unpaid": Standing.LAPSED,
    "paused": Standing.LAPSED,
    "canceled": Standing.ENDED,
}
_NEVER_STARTED = ("incomplete", "incomplete_expired")


class ByHand(StrEnum):
    """What a person has done, which billing does not undo."""

    RESIZED = "resized"
    DESTROYED = "destroyed"
    HOLD_LIFTED = "hold lifted"


class Funding(Model):
    """What billing remembers of a customer."""

    # The subscription that the box follows, as last seen.
    plan: Subscription | None = None
    by_hand: frozenset[ByHand] = frozenset()
    # Stripe's own date moves on with each new invoice.
    past_due_since: datetime | None = None
    last_warned_attempt: str | None = None
    delete_at: datetime | None = None
    deletion_warned: bool = False
    # The subscription for which the customer was asked for a bot token.
    setup_asked: str | None = None
    # Why the box is not what the customer might expect.
    note: str | None = None


@dataclass
class Decision:
    funding: Funding
    commands: list[Command] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    # When time alone will change the decision.
    due: datetime | None = None

    @property
    def stops_the_box(self) -> bool:
        return any(command.kind in (Kind.SUSPEND, Kind.DESTROY) for command in self.commands)

    def summary(self) -> str:
        commands = [" ".join(filter(None, (command.kind, command.tier))) for command in self.commands]
        return "; ".join([*commands, *self.doubts]) or "record Stripe's state"


def after_a_person(funding: Funding, command: Command) -> Funding:
    marks = funding.by_hand
    if funding.plan is None:
        return funding
    if command.kind is Kind.PROVISION and funding.plan.status == "canceled":
        return Funding()
    if command.kind in (Kind.PROVISION, Kind.RESIZE):
        marks = marks - {ByHand.DESTROYED} | {ByHand.RESIZED}
    elif command.kind is Kind.DESTROY:
        marks |= {ByHand.DESTROYED}
    elif command.hold is Hold.BILLING:
        marks = marks | {ByHand.HOLD_LIFTED} if command.kind is Kind.REACTIVATE else marks - {ByHand.HOLD_LIFTED}
    return funding.but(by_hand=marks)


def decide(
    box: Box, funding: Funding, subscriptions: Sequence[Subscription], policy: Policy, now: datetime
) -> Decision:
    def standing(each: Subscription) -> Standing:
        since = _past_due_since(each, funding, now)
        late = since and (each.failed_attempts >= policy.failed_attempts or now >= since + policy.past_due)
        return Standing.LAPSED if late else _STANDINGS[each.status]

    candidates = (each for each in subscriptions if _may_fund(each, funding))
    plan = max(candidates, key=lambda s: (standing(s), s.ended_at or s.created, s.created, s.id), default=None)
    doubts = list(_doubts(subscriptions, funding, plan))
    funding = funding.but(note="; ".join([*doubts, *_waits(box, subscriptions, plan)]) or None)
    decision = Decision(funding, doubts=doubts)
    if decision.doubts:
        decision.due = now + _RECHECK_DOUBTS
        if plan and standing(plan) < Standing.GRACE:
            return decision
    if plan:
        decision.funding = _following(funding, plan, standing(plan), now)
        if standing(plan) is Standing.ENDED:
            _wind_up(decision, box, plan, policy, now)
        else:
            _keep_true(decision, box, plan, standing(plan))
        if standing(plan) is Standing.GRACE and decision.funding.past_due_since:
            lapses = decision.funding.past_due_since + policy.past_due
            decision.due = min(lapses, decision.due or lapses)
    _warn_of_failed_payment(decision, box, subscriptions)
    return decision


def _may_fund(subscription: Subscription, funding: Funding) -> bool:
    # A box that has followed no subscription has none to lose.
    ended_unseen = subscription.status == "canceled" and funding.plan is None
    followed = funding.plan is not None and funding.plan.id == subscription.id
    return subscription.status in _STANDINGS and (subscription.ever_paid or followed) and not ended_unseen


def _doubts(subscriptions: Sequence[Subscription], funding: Funding, plan: Subscription | None) -> Iterator[str]:
    if funding.plan and funding.plan.id not in (each.id for each in subscriptions):
        yield f"Stripe does not list subscription {funding.plan.id}; check the API key"
    for each in subscriptions:
        if each.status not in (*_STANDINGS, *_NEVER_STARTED):
            yield f"subscription {each.id} has the unknown status '{one_line(each.status, 40)}'"
        elif each.tier is None and (each is plan or each.status not in ("canceled", *_NEVER_STARTED)):
            yield f"subscription {each.id} has an unknown tier; set `tier` in the metadata of its product"


def _waits(box: Box, subscriptions: Sequence[Subscription], plan: Subscription | None) -> Iterator[str]:
    for each in subscriptions:
        if not each.ever_paid and each.status not in ("canceled", "incomplete_expired"):
            yield f"the first payment of {each.id} {'failed' if each.failed_attempts else 'has not arrived yet'}"
    if plan and plan.status != "canceled" and not box.status.provisioned and box.spec.bot is None:
        yield "paid, and waiting for a bot token"


def _past_due_since(subscription: Subscription, funding: Funding, now: datetime) -> datetime | None:
    if subscription.status != "past_due":
        return None
    old = funding.plan
    same_debt = old and old.id == subscription.id and funding.past_due_since
    return funding.past_due_since if same_debt else subscription.invoice_due or now


def _following(funding: Funding, plan: Subscription, standing: Standing, now: datetime) -> Funding:
    old, marks = funding.plan, funding.by_hand
    if standing is Standing.ENDED:
        if old and old.status != "canceled":
            marks -= {ByHand.HOLD_LIFTED}
        return funding.but(plan=plan, by_hand=marks, past_due_since=None)
    if old is None or (old.id, old.price_id) != (plan.id, plan.price_id):
        marks = frozenset()
    elif standing is Standing.GOOD:
        marks -= {ByHand.HOLD_LIFTED}
    since = _past_due_since(plan, funding, now)
    # Whatever becomes of the commands that follow, a live subscription ends the countdown.
    return funding.but(plan=plan, by_hand=marks, past_due_since=since, delete_at=None, deletion_warned=False)


def _keep_true(decision: Decision, box: Box, plan: Subscription, standing: Standing) -> None:
    marks, runs = decision.funding.by_hand, standing >= Standing.GRACE
    if not box.status.provisioned:
        owed = runs and plan.tier and ByHand.DESTROYED not in marks
        if owed and box.spec.bot:
            decision.commands.append(Command(kind=Kind.PROVISION, tier=plan.tier))
        elif owed and decision.funding.setup_asked != plan.id:
            decision.funding = decision.funding.but(setup_asked=plan.id)
            decision.notices.append(Notice(topic=Topic.SETUP, tier=plan.tier))
        return
    if not runs and Hold.BILLING not in box.holds and ByHand.HOLD_LIFTED not in marks:
        decision.commands.append(_SUSPEND)
    if plan.tier and plan.tier != box.spec.tier and ByHand.RESIZED not in marks:
        decision.commands.append(Command(kind=Kind.RESIZE, tier=plan.tier))
    if runs and Hold.BILLING in box.holds:
        decision.commands.append(_REACTIVATE)


def _wind_up(decision: Decision, box: Box, plan: Subscription, policy: Policy, now: datetime) -> None:
    funding = decision.funding
    if not box.status.provisioned or ByHand.HOLD_LIFTED in funding.by_hand:
        decision.funding = funding.but(delete_at=None, deletion_warned=False)
        return
    delete_at = funding.delete_at or (plan.ended_at or now) + policy.keep_data
    if not plan.ended_unpaid or (funding.deletion_warned and now >= delete_at):
        decision.commands.append(_DESTROY)
        return
    if Hold.BILLING not in box.holds:
        decision.commands.append(_SUSPEND)
    if not funding.deletion_warned and now >= delete_at - policy.warning:
        # However late we learn of the cancellation, the customer gets the whole warning.
        delete_at = max(delete_at, now + policy.warning)
        funding = funding.but(deletion_warned=True)
        decision.notices.append(Notice(topic=Topic.DELETION_WARNING, tier=box.spec.tier, deadline=delete_at))
    decision.funding = funding.but(delete_at=delete_at)
    decision.due = delete_at if funding.deletion_warned else delete_at - policy.warning


def _warn_of_failed_payment(decision: Decision, box: Box, subscriptions: Sequence[Subscription]) -> None:
    failing = (each for each in subscriptions if each.failed_attempts and each.status != "canceled")
    latest = max(failing, key=lambda each: (each.created, each.id), default=None)
    if latest and (attempt := f"{latest.invoice_id}/{latest.failed_attempts}") != decision.funding.last_warned_attempt:
        decision.funding = decision.funding.but(last_warned_attempt=attempt)
        holds = box.holds | {Hold.BILLING} if _SUSPEND in decision.commands else box.holds
        notice = Notice(topic=Topic.PAYMENT_FAILED, tier=latest.tier, holds=holds, attempts=latest.failed_attempts)
        decision.notices.append(notice)
