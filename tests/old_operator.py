"""Boxes and jobs as the old operator and the dashboard make them."""

import os
from uuid import uuid4

import httpx

from adapters.settings import secret
from tests.world import Customer, bot_token, eventually

USER = 424242424


async def signed_up(world, status="pending", subscription="active"):
    """The rows that the dashboard writes."""
    customer = Customer(world, uuid4(), f"{uuid4().hex}@example.com", bot_token())
    (row,) = await world.sql(
        """
        WITH customer AS (INSERT INTO customers (id, email) VALUES ($1, $2)),
        subscription AS (
            INSERT INTO subscriptions (customer_id, tier, status, tokens_limit) VALUES ($1, 'starter', $4, 1000000)
            RETURNING id
        ), usage AS (
            INSERT INTO usage_monthly (customer_id, period_start, period_end, tokens_limit)
            VALUES ($1, now(), now() + interval '1 month', 1000000)
        )
        INSERT INTO boxes (customer_id, subscription_id, k8s_namespace, status, telegram_user_ids)
        SELECT $1, id, $5, $3, $6 FROM subscription RETURNING id
        """,
        *(customer.id, customer.email, status, subscription, f"{customer.namespace}-1", [USER]),
    )
    return customer, row["id"]


async def old_box(world, status="active", subscription="active", container=None):
    """A rolling Deployment with no volume, running as root."""
    customer, box_id = await signed_up(world, status, subscription)
    async with httpx.AsyncClient(base_url=os.environ["CLAW_TOKEN_PROXY_URL"]) as proxy:
        headers = {"X-Internal-Key": secret("CLAW_TOKEN_PROXY_KEY").get_secret_value()}
        owner = {"customer_id": str(customer.id), "box_id": str(box_id)}
        token = (await proxy.post("/internal/tokens", headers=headers, json=owner)).json()["token"]
    resources = {"requests": {"cpu": "250m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}}
    data = {
        "TELEGRAM_BOT_TOKEN": customer.bot_token,
        "TELEGRAM_ALLOW_FROM": str(USER),
        "KIMI_API_KEY": token,
        "KIMI_BASE_URL": "http://token-proxy.platform.svc.cluster.local:8080/v1",
        "OPENCLAW_MODEL": "kimi-coding/k2p5",
        "OPENCLAW_THINKING": "medium",
    }
    app = {"app": "openclaw-gateway"}
    container = {
        "name": "openclaw-gateway",
        "image": "openclaw-gateway:latest",
        "envFrom": [{"secretRef": {"name": "openclaw-config"}}],
        "resources": resources,
    } | (container or {})
    template = {"metadata": {"labels": app}, "spec": {"containers": [container]}}
    hard = {f"{kind}.{name}": value for kind, values in resources.items() for name, value in values.items()}
    deployment = {"replicas": int(status != "suspended"), "selector": {"matchLabels": app}, "template": template}
    labels = {"openclaw/customer": str(customer.id), "openclaw/tier": "starter"}
    await world.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": customer.namespace, "labels": labels}})
    for plural, name, body in (
        ("secrets", "openclaw-config", {"stringData": data}),
        ("resourcequotas", "tier-limits", {"spec": {"hard": hard}}),
        ("networkpolicies", "customer-isolation", {"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}),
        ("deployments", "openclaw-gateway", {"spec": deployment}),
    ):
        await world.api.request("POST", customer.path(plural), {"metadata": {"name": name}} | body)

    async def ready():
        return (await customer.get("deployments/openclaw-gateway"))["status"].get("readyReplicas", 0)

    await eventually(ready, deployment["replicas"])
    return customer
