"""Serves the stand-in token proxy to the Compose network."""

import os

from aiohttp import web

from devstack.token_proxy import TokenProxy

proxy = TokenProxy(os.environ["DATABASE_URL"], os.environ["CLAW_TOKEN_PROXY_KEY"])
web.run_app(proxy.application(), port=8080)
