"""Records as Stripe's JSON, in the current shape or the one before 2025-03-31.basil."""

import hashlib
import time
from typing import Any

from devstack.stripe.records import Invoice, Product, Subscription, new_id

Json = dict[str, Any]

_API_VERSIONS = {"current": "2026-12-16.endive", "pre-basil": "2025-02-24.acacia"}


def product_id(tier: str) -> str:
    return f"prod_{hashlib.sha256(tier.encode()).hexdigest()[:14]}"


def product(record: Product) -> Json:
    limit = {"tokens_limit": str(record.tokens_limit)} if record.tokens_limit else {}
    return _object("product", product_id(record.tier), name=record.tier, metadata={"tier": record.tier, **limit})


def subscription(record: Subscription) -> Json:
    old = record.shape == "pre-basil"
    period = {"current_period_start": record.period_start, "current_period_end": record.period_end}
    sold = product_id(record.tier)
    price = _object("price", sold.replace("prod", "price"), product=sold)
    item = _object("subscription_item", record.id.replace("sub", "si"), price=price, quantity=1)
    return _object(
        "subscription",
        record.id,
        customer=record.stripe_customer,
        status=record.status,
        created=record.created,
        collection_method="charge_automatically",
        items=listing([item if old else item | period], f"/v1/subscription_items?subscription={record.id}"),
        latest_invoice=record.invoices[-1].id,
        cancel_at=record.cancel_at,
        # Flexible billing, which came with basil, schedules a cancellation without setting this flag.
        cancel_at_period_end=old and record.cancel_at is not None,
        canceled_at=record.ended_at,
        ended_at=record.ended_at,
        cancellation_details={"comment": None, "feedback": None, "reason": record.cancellation_reason},
        **(period if old else {}),
    )


def invoice(owner: Subscription, record: Invoice) -> Json:
    link: Json = {"subscription": owner.id}
    if owner.shape == "current":
        link = {"parent": {"type": "subscription_details", "quote_details": None, "subscription_details": link}}
    return _object(
        "invoice",
        record.id,
        customer=owner.stripe_customer,
        status=record.status,
        billing_reason=record.billing_reason,
        collection_method="charge_automatically",
        attempt_count=record.attempt_count,
        currency="usd",
        amount_due=record.amount,
        amount_paid=record.amount if record.status == "paid" else 0,
        created=record.created,
        due_date=None,
        status_transitions={"finalized_at": record.created},
        **link,
    )


def session(record: Subscription) -> Json:
    return _object(
        "checkout.session",
        record.session_id,
        mode="subscription",
        status="complete",
        payment_status=record.payment_status,
        created=record.created,
        customer=record.stripe_customer,
        subscription=record.id,
        invoice=record.invoices[0].id,
        metadata={"openclaw_customer_id": record.customer_id},
    )


def event(kind: str, record: Subscription) -> Json:
    """A snapshot of the subscription, its checkout or its latest invoice, whichever `kind` is about."""
    if kind.startswith("invoice."):
        subject = invoice(record, record.invoices[-1])
    else:
        subject = session(record) if kind.startswith("checkout.") else subscription(record)
    return {
        "id": new_id("evt"),
        "object": "event",
        "type": kind,
        "api_version": _API_VERSIONS[record.shape],
        "created": int(time.time()),
        "data": {"object": subject},
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
    }


def listing(data: list[Json], url: str, has_more: bool = False) -> Json:
    return {"object": "list", "data": data, "has_more": has_more, "url": url}


def _object(kind: str, object_id: str, **fields: object) -> Json:
    return {"id": object_id, "object": kind, "livemode": False, "metadata": {}, **fields}
