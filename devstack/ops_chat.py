"""A stand-in for a Slack incoming webhook. It appends each message to a file."""

import json
import sys
from pathlib import Path

from aiohttp import web

from devstack.home import Home
from devstack.ports import HOST


def read_messages(home: Home) -> list[str]:
    lines = home.ops_messages.read_text().split("\n") if home.ops_messages.exists() else []
    # What follows the last newline is still being written.
    return [json.loads(line) for line in lines[:-1]]


def application(home: Home) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def post(request: web.Request) -> web.Response:
        try:
            text = (await request.json()).get("text")
        except (ValueError, AttributeError) as error:
            raise web.HTTPBadRequest(text="invalid_payload") from error
        if not text or not isinstance(text, str):
            raise web.HTTPBadRequest(text="no_text")
        with home.ops_messages.open("a") as file:
            file.write(json.dumps(text) + "\n")
        return web.Response(text="ok")

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.post("/webhook", post)])
    return app


if __name__ == "__main__":
    home = Home(Path(sys.argv[1]))
    web.run_app(application(home), host=HOST, port=home.port("ops-chat"), shutdown_timeout=1)
