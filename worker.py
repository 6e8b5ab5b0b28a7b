"""The worker process: wiring and graceful shutdown."""

import asyncio
import signal
import sys
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from datetime import timedelta

import structlog
import uvloop
from temporalio.client import Client
from temporalio.worker import Worker
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_exponential

from activities.converge import Converge
from activities.jobs import Jobs
from activities.recovery import Recovery
from activities.reporting import Reporter
from adapters import temporal
from adapters.catalog_file import read_catalog
from adapters.keyring import KeyRing
from adapters.kube.api import KubeApi
from adapters.kube.boxes import Boxes
from adapters.kube.watcher import Watcher
from adapters.postgres.database import Database
from adapters.postgres.migrate import migrate
from adapters.probes import serve_probes
from adapters.settings import WorkerSettings, secret
from adapters.telemetry import Metrics, configure_logging
from adapters.token_proxy import TokenProxy
from domain.errors import Outage, Refused
from domain.names import TASK_QUEUE
from workflows.runner import WORKFLOWS, sandbox

log = structlog.get_logger()


def _log_wait(attempt: RetryCallState) -> None:
    log.warning("waiting to start", error=str(attempt.outcome and attempt.outcome.exception()))


@retry(retry=retry_if_exception_type(Outage), wait=wait_exponential(0.2, max=5), before_sleep=_log_wait)
async def _prepare(database: Database, proxy: TokenProxy) -> tuple[Client, Recovery]:
    await asyncio.to_thread(migrate, secret("DATABASE_URL"))
    client = await temporal.connect()
    await temporal.require_search_attributes(client)
    recovery = Recovery(database, temporal.Workflows(client), proxy)
    # Before any new run starts, so that signals left in terminated runs keep their place in line.
    await recovery.revive_workflows()
    return client, recovery


async def _answers(check: Awaitable[object]) -> bool:
    with suppress(Exception):
        return bool(await asyncio.wait_for(check, 2))
    return False


async def serve(settings: WorkerSettings) -> None:
    """Runs until it is cancelled."""
    catalog, keys, metrics = read_catalog(settings.catalog), KeyRing(), Metrics()
    keys.check()
    worker: Worker | None = None

    async def checks() -> dict[str, bool]:
        return {
            "postgres": await _answers(database.ping()),
            "kubernetes": watcher.synced,
            "temporal": bool(worker and worker.is_running and await _answers(client.service_client.check_health())),
        }

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = await enter(Database.open(secret("DATABASE_URL"), settings.database_connections))
        proxy = await enter(TokenProxy.connect(str(settings.token_proxy_url), secret("CLAW_TOKEN_PROXY_KEY")))
        api = await enter(KubeApi.connect())
        watcher = Watcher(api)
        stack.callback(asyncio.create_task(watcher.run()).cancel)
        await enter(serve_probes(settings, metrics, checks))
        client, recovery = await _prepare(database, proxy)
        stack.callback(asyncio.create_task(recovery.run()).cancel)
        reporter = Reporter(metrics)
        jobs = Jobs(database, catalog, settings.by_phase(), recovery, reporter)
        converge = Converge(database, keys, catalog, proxy, Boxes(api), watcher)
        worker = Worker(
            client,
            task_queue=TASK_QUEUE,
            workflows=WORKFLOWS,
            activities=[jobs.take_turn, jobs.record_signals, jobs.finish, converge.apply, converge.wait],
            workflow_runner=sandbox(),
            interceptors=[reporter],
            # A wait is an idle coroutine, and must never be what makes another wait late.
            max_concurrent_activities=20_000,
            max_cached_workflows=500,
            # How long a dead worker's workflows stay stuck to it.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=settings.shutdown_seconds),
        )
        await enter(worker)
        log.info("worker started", task_queue=TASK_QUEUE)
        await asyncio.Future()


async def _serve_until_signalled(settings: WorkerSettings) -> None:
    serving = asyncio.create_task(serve(settings))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with suppress(asyncio.CancelledError):
        await serving
    log.info("worker stopped")


def main() -> None:
    try:
        if sys.argv[1:]:
            raise Refused("the worker takes no arguments; it is configured by the environment")
        settings = WorkerSettings.load()
        configure_logging(settings)
        uvloop.run(_serve_until_signalled(settings))
    except Refused as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
