"""The billing worker: it turns Stripe's events into hints to customers' workflows."""

import asyncio

import structlog
from aiohttp import web

from adapters.postgres import billing, incidents
from adapters.probes import answers, serve_http
from adapters.settings import WebhookSettings, secret
from adapters.stripe import verified_event
from adapters.telemetry import Metrics
from domain.errors import Outage, Refused, one_line
from domain.readiness import Cause
from domain.subscriptions import Hint, read_event
from starter.client import Fleet

log = structlog.get_logger()
SECRETS = "CLAW_STRIPE_WEBHOOK_SECRETS"


class Webhook:
    def __init__(self, fleet: Fleet, settings: WebhookSettings, metrics: Metrics) -> None:
        self._fleet, self._settings, self._metrics = fleet, settings, metrics

    async def handle(self, request: web.Request) -> web.Response:
        """2xx tells Stripe never to send the event again, so it waits until Temporal has the hint."""
        body, signature = await request.read(), request.headers.get("Stripe-Signature")
        try:
            hint = read_event(verified_event(body, signature, secret(SECRETS), self._settings.webhook_age_seconds))
            status, result = 200, await self._pass_on(hint) if hint else "ignored"
        except Refused as error:
            status, result = 400, str(error)
        except (AttributeError, KeyError, TypeError, ValueError):
            status, result = 400, "the body is not a Stripe event"
        except Outage as error:
            log.warning("event left for Stripe to retry", error=str(error))
            status, result = 503, "try again"
        self._metrics.webhooks.labels(status).inc()
        return web.json_response({"result": result}, status=status)

    async def _pass_on(self, hint: Hint) -> str:
        async with self._fleet.database.transaction() as db:
            customer_id = await (billing.link if hint.claimed_by else billing.likely_owner)(db, hint)
            if customer_id is None and hint.claimed_by is not None:
                message = f"subscription {one_line(hint.subscription_id)} names an unknown customer in its metadata"
                await incidents.alert(db, Cause.BILLING_DOUBT, message, [], None)
        if customer_id is None:
            # Not ours, or ahead of its checkout's event, which will say whose it is.
            return "ignored"
        await (await self._fleet.workflows()).hint(customer_id, hint.event_id)
        log.info("event accepted", event_id=hint.event_id, customer_id=customer_id)
        return "accepted"


async def serve(settings: WebhookSettings) -> None:
    """Runs until it is cancelled."""
    secret(SECRETS)
    metrics = Metrics()
    async with Fleet.open("billing", connections=5) as fleet:
        client = (await fleet.workflows()).client

        async def checks() -> dict[str, bool]:
            return {
                "postgres": await answers(fleet.database.ping()),
                "temporal": await answers(client.service_client.check_health()),
            }

        route = web.post("/webhooks/stripe", Webhook(fleet, settings, metrics).handle)
        async with serve_http(settings, metrics, checks, route):
            log.info("billing worker started")
            await asyncio.Future()
