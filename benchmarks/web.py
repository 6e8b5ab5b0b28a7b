"""The admin API, the console and the dashboard's events, with 5,000 customers."""

import json
import resource
import ssl
import time
from contextlib import AsyncExitStack, suppress
from statistics import quantiles
from uuid import UUID

import httpx
from websockets.asyncio.client import connect

from adapters.links import Links
from adapters.settings import LinkSettings
from benchmarks.bench import Bench, Figure
from domain.commands import Command, Kind
from domain.errors import Refused
from domain.rollouts import Policy, State
from starter.changes import Changes

_CUSTOMERS, _CONNECTED, _CHANGES, _REQUESTS = 5000, 1000, 40, 100
# The pages read only Postgres, so most boxes are rows alone: active, with three jobs each in the last day.
_MAKE_ACTIVE = """
    WITH made AS (UPDATE boxes SET status = 'active' WHERE status = 'pending' RETURNING customer_id, revision_id),
    specs AS (
        UPDATE claw_revisions SET spec = spec || '{"tier": "pro", "release": "stand-in", "target": "default"}'
        WHERE id IN (SELECT revision_id FROM made)
    )
    INSERT INTO operator_jobs (customer_id, job_type, status, actor, created_at, completed_at)
    SELECT customer_id, 'update', 'complete', 'benchmark', at, at + random() * interval '20 s'
    FROM (SELECT customer_id, now() - random() * interval '1 day' AS at FROM made, generate_series(1, 3)) jobs
"""


async def _p95(http: httpx.AsyncClient, url: str) -> float:
    seconds = []
    for _ in range(_REQUESTS):
        began = time.monotonic()
        (await http.get(url)).raise_for_status()
        seconds.append(time.monotonic() - began)
    return quantiles(seconds, n=20)[-1] * 1000


async def _event_delay(bench: Bench, changing: list[UUID], others: list[UUID]) -> float:
    """From the end of a real suspension's job to its event."""
    links, seconds = Links(bench.fleet.keys, LinkSettings.load()), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with AsyncExitStack() as opened:
        sockets = {
            each: await opened.enter_async_context(connect(links.events(each, 60).url)) for each in (*changing, *others)
        }
        for customer_id in changing:
            accepted = await bench.fleet.submit(customer_id, Command(kind=Kind.SUSPEND))
            while json.loads(await sockets[customer_id].recv())["status"] != "suspended":
                pass
            arrived, job = time.time(), await bench.fleet.job(accepted.job_id)
            assert job.completed_at
            seconds.append(arrived - job.completed_at.timestamp())
    return max(seconds) * 1000


async def run(bench: Bench) -> list[Figure]:
    await bench.fleet_of(_CHANGES)
    real = [box.customer_id for box in await bench.fleet.statuses("active")][:_CHANGES]
    changes = Changes(bench.fleet)
    await changes.start_rollout(Policy(release=(await changes.catalog()).default_release))
    with suppress(Refused):
        await changes.steer_rollout(State.ABORTED)
    await bench.customers(max(0, _CUSTOMERS - len(await bench.fleet.statuses())))
    async with bench.fleet.database.connection() as db:
        await db.execute(f"{_MAKE_ACTIVE}; ANALYZE")
    everyone = [box.customer_id for box in await bench.fleet.statuses()]
    certificates, api, console = bench.stack.certificates, bench.stack.url("admin"), bench.stack.url("console")
    context = ssl.create_default_context(cafile=certificates / "ca.crt")
    context.load_cert_chain(certificates / "local.crt", certificates / "local.key")
    async with httpx.AsyncClient(verify=context) as http:
        await http.get(bench.stack.sign_in_link("operator"), follow_redirects=True)
        pages = [
            Figure(f"{name}, p95", await _p95(http, url), "ms", limit=150)
            for name, url in {
                f"Fleet page, {len(everyone)} customers": console,
                "Fleet page, searching": f"{console}/?search=abc1",
                "Customer page": f"{console}/customers/{real[0]}",
                "API list, first page of 100": f"{api}/v1/customers",
                "API list, last page": f"{api}/v1/customers?after={everyone[-100]}",
                "API list, a filter that matches nobody": f"{api}/v1/customers?tier=team",
            }.items()
        ]
    others = [each for each in everyone if each not in real][: _CONNECTED - _CHANGES]
    delay = await _event_delay(bench, real, others)
    return [*pages, Figure(f"Status change to its dashboard, {_CONNECTED} connected, worst", delay, "ms", limit=250)]
