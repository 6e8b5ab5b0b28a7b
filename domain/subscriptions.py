"""Stripe's objects, reduced to what billing decides on. Both API shapes give the same result."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from domain.box import Tier
from domain.model import Model

StripeObject = Mapping[str, Any]


class Subscription(Model):
    id: str
    stripe_customer_id: str
    status: str
    created: datetime
    price_id: str | None = None
    # None if the product names no tier that we know.
    tier: Tier | None = None
    tokens_limit: int | None = None
    period_start: datetime | None = None
    period_end: datetime | None = None
    # A subscription paid by bank debit is `active` before its first payment, and stays so if that fails.
    ever_paid: bool = True
    invoice_id: str | None = None
    failed_attempts: int = 0
    invoice_due: datetime | None = None
    cancel_at: datetime | None = None
    ended_at: datetime | None = None
    ended_unpaid: bool = False


class Hint(Model):
    """What an event says about whom it concerns. The rest is fetched, since events come late and out of order."""

    event_id: str = ""
    subscription_id: str
    stripe_customer_id: str
    # As the checkout's metadata gives it, unchecked.
    claimed_by: str | None = None


def id_of(reference: str | StripeObject | None) -> str | None:
    return reference if reference is None or isinstance(reference, str) else str(reference["id"])


def claimant(item: StripeObject) -> str | None:
    return (item.get("metadata") or {}).get("openclaw_customer_id")


def read_event(event: StripeObject) -> Hint | None:
    """None for an event that cannot change a box."""
    item, kind = (event.get("data") or {}).get("object") or {}, event["type"]
    if kind.startswith("customer.subscription."):
        subscription = item.get("id")
    elif kind.startswith("checkout.session."):
        subscription = item.get("subscription")
    # Stripe delays collection for as long as `invoice.created` is not acknowledged.
    elif kind.startswith("invoice.") and kind not in ("invoice.created", "invoice.upcoming"):
        details = (item.get("parent") or {}).get("subscription_details") or {}
        subscription = details.get("subscription") or item.get("subscription")
    else:
        return None
    if not (subscription and item.get("customer")):
        return None
    return Hint(
        event_id=event["id"],
        subscription_id=id_of(subscription),
        stripe_customer_id=id_of(item["customer"]),
        claimed_by=claimant(item),
    )


def payment_is_in_doubt(raw: StripeObject) -> bool:
    """Whether only the earlier invoices can tell if this live subscription was ever paid."""
    invoice = raw.get("latest_invoice") or {}
    unpaid = invoice.get("status") != "paid" and invoice.get("billing_reason") != "subscription_create"
    return unpaid and raw["status"] not in ("trialing", "canceled")


def read_subscription(raw: StripeObject, products: Mapping[str, StripeObject], paid_before: bool) -> Subscription:
    """`raw` has its latest invoice expanded. `paid_before` counts only where payment is in doubt."""

    def metadata(item: StripeObject) -> dict[str, str]:
        found = products[str(id_of(item["price"]["product"]))].get("metadata") or {}
        return {key: str(value).strip().lower() for key, value in found.items()}

    # Other items are add-ons.
    items = raw["items"]["data"]
    item = next((each for each in items if "tier" in metadata(each)), items[0])
    tier, limit = metadata(item).get("tier"), metadata(item).get("tokens_limit", "")
    invoice = raw.get("latest_invoice") or {}
    first_unpaid = invoice.get("billing_reason") == "subscription_create" and invoice.get("status") != "paid"
    # An open invoice of an active subscription is a debit on its way, although it counts an attempt.
    failed = raw["status"] in ("past_due", "unpaid") or (first_unpaid and invoice.get("status") == "void")
    finalized = (invoice.get("status_transitions") or {}).get("finalized_at")
    period_end = item.get("current_period_end") or raw.get("current_period_end")
    return Subscription(
        id=raw["id"],
        stripe_customer_id=id_of(raw["customer"]),
        status=raw["status"],
        created=raw["created"],
        price_id=item["price"]["id"],
        tier=tier if tier in list(Tier) else None,
        tokens_limit=int(limit) if limit.isdecimal() and len(limit) < 19 else None,
        period_start=item.get("current_period_start") or raw.get("current_period_start"),
        period_end=period_end,
        ever_paid=paid_before if payment_is_in_doubt(raw) else raw["status"] == "trialing" or not first_unpaid,
        invoice_id=invoice.get("id"),
        failed_attempts=invoice.get("attempt_count", 0) if failed else 0,
        invoice_due=invoice.get("due_date") or finalized or invoice.get("created"),
        cancel_at=raw.get("cancel_at") or (period_end if raw.get("cancel_at_period_end") else None),
        ended_at=raw.get("ended_at"),
        ended_unpaid=(raw.get("cancellation_details") or {}).get("reason") in ("payment_failed", "payment_disputed"),
    )


def unreadable(raw: StripeObject) -> Subscription:
    """Of a status that billing does not know, so that it alerts and stops nothing."""
    return Subscription(id=raw["id"], stripe_customer_id=id_of(raw["customer"]), status="unreadable", created=0)
