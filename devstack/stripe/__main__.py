"""Runs the Stripe stand-in for the stack whose directory is the first argument."""

import sys
from pathlib import Path

from aiohttp import web

from devstack.home import Home
from devstack.ports import HOST
from devstack.stripe.server import StripeServer

home = Home(Path(sys.argv[1]))
web.run_app(StripeServer(home).application(), host=HOST, port=home.port("stripe"), backlog=1024, shutdown_timeout=1)
