"""A server's HTTP port, with its health and metrics endpoints."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from adapters.settings import ServerSettings
from adapters.telemetry import Metrics
from domain.errors import Refused

MAX_BODY_BYTES = 2**20
Checks = Callable[[], Awaitable[Mapping[str, bool]]]


async def answers(check: Awaitable[object]) -> bool:
    with suppress(Exception):
        return bool(await asyncio.wait_for(check, 2))
    return False


@asynccontextmanager
async def serve_http(
    settings: ServerSettings, metrics: Metrics, checks: Checks, *routes: web.RouteDef
) -> AsyncIterator[None]:
    async def alive(request: web.Request) -> web.Response:
        # No dependency counts here: a restart does not end an outage.
        return web.json_response({"alive": True})

    async def ready(request: web.Request) -> web.Response:
        results = dict(await checks())
        return web.json_response(results, status=200 if all(results.values()) else 503)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes)
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.http_host, settings.http_port).start()
        except OSError as error:
            raise Refused(
                f"cannot listen on port {settings.http_port}: {error.strerror}; set CLAW_HTTP_PORT"
            ) from error
        yield
    finally:
        await runner.cleanup()
