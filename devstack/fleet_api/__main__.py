"""A stand-in for an HTTP fleet API. It keeps apps and runs nothing."""

import sys
from hmac import compare_digest
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel, PositiveInt, ValidationError

from devstack.fleet_api.apps import Apps, Behaviour, Spec
from devstack.home import Home
from devstack.internal_key import require_key
from devstack.ports import HOST

_PAGE = 500
# An id becomes a file's name.
_APP = "/v1/apps/{id:[A-Za-z0-9_-]{1,128}}"


class Paging(BaseModel):
    after: str = ""
    limit: PositiveInt = _PAGE


def _guard(key: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        try:
            if request.path.startswith("/v1/") and not compare_digest(given, f"Bearer {key}".encode()):
                raise web.HTTPUnauthorized(text="wrong or missing bearer key")
            return await handler(request)
        except ValidationError as error:
            # The error's own text would quote the secrets.
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"])) or "body"
            return web.json_response({"error": f"{field}: {problem['msg']}"}, status=400)
        except web.HTTPError as error:
            return web.json_response({"error": error.text}, status=error.status)

    return guard


def _application(home: Home) -> web.Application:
    apps = Apps(home.data / "fleet-api")

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def set_behaviour(request: web.Request) -> web.Response:
        require_key(request, home.proxy_key.read_text())
        apps.set_behaviour(Behaviour.model_validate_json(await request.read()))
        return web.json_response({})

    async def put(request: web.Request) -> web.Response:
        spec = Spec.model_validate_json(await request.read())
        return web.json_response(apps.render(apps.put(request.match_info["id"], spec)))

    async def get(request: web.Request) -> web.Response:
        return web.json_response(apps.render(apps.get(request.match_info["id"])))

    async def page(request: web.Request) -> web.Response:
        paging = Paging.model_validate(dict(request.query))
        found = apps.page(paging.after, min(paging.limit, _PAGE))
        return web.json_response({"apps": [apps.render(app) for app in found]})

    async def delete(request: web.Request) -> web.Response:
        return web.json_response(apps.render(apps.delete(request.match_info["id"])), status=202)

    server = web.Application(middlewares=[_guard(home.fleet_key.read_text())])
    server.add_routes([web.get("/healthz", health), web.put("/behaviour", set_behaviour)])
    server.add_routes([web.get("/v1/apps", page), web.put(_APP, put), web.get(_APP, get), web.delete(_APP, delete)])
    return server


if __name__ == "__main__":
    home = Home(Path(sys.argv[1]))
    web.run_app(_application(home), host=HOST, port=home.port("fleet-api"), backlog=1024, shutdown_timeout=1)
