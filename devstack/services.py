"""Every service of the stack. A new one needs only an entry here."""

from devstack.control_plane import APISERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER
from devstack.home import Home
from devstack.mailpit import MAILPIT
from devstack.ports import HOST
from devstack.postgres import POSTGRES
from devstack.real import services as real
from devstack.redis import REDIS
from devstack.service import Service, answers, python_module
from devstack.temporal import TEMPORAL


def _serving(home: Home, name: str) -> dict[str, str]:
    return {"CLAW_HTTP_HOST": HOST, "CLAW_HTTP_PORT": str(home.port(name)), "CLAW_LOG_FORMAT": "json"}


def _stand_in(name: str, module: str, optional: bool = False) -> Service:
    return Service(name, lambda home: python_module(module, home.root), answers(name, "/healthz"), optional=optional)


NODE = Service(
    "node",
    lambda home: python_module("devstack.node", home.root),
    answers("node", "/readyz"),
    needs=("apiserver",),
    env=lambda _: {"PYTHONUNBUFFERED": "1"},
)
WORKER = Service(
    "worker",
    lambda _: python_module("worker"),
    answers("worker", "/readyz"),
    needs=("apiserver", "postgres", "temporal"),
    env=lambda home: _serving(home, "worker"),
    stop_seconds=45,
)
BILLING = Service(
    "billing",
    lambda _: python_module("starter.cli", "serve", "billing"),
    answers("billing", "/readyz"),
    needs=("postgres", "temporal"),
    env=lambda home: _serving(home, "billing"),
)
BRIDGE = Service(
    "bridge",
    lambda _: python_module("starter.cli", "serve", "bridge"),
    answers("bridge", "/readyz"),
    needs=("postgres", "temporal", "redis"),
    optional=True,
    env=lambda home: _serving(home, "bridge"),
)

CLUSTER = {service.name: service for service in (ETCD, APISERVER, CONTROLLER_MANAGER, SCHEDULER, NODE)}
SERVICES = CLUSTER | {
    service.name: service
    for service in (
        POSTGRES,
        TEMPORAL,
        MAILPIT,
        _stand_in("token-proxy", "devstack.token_proxy"),
        _stand_in("stripe", "devstack.stripe"),
        _stand_in("ops-chat", "devstack.ops_chat"),
        _stand_in("telegram", "devstack.telegram"),
        WORKER,
        BILLING,
        _stand_in("fleet-api", "devstack.fleet_api", optional=True),
        REDIS,
        BRIDGE,
    )
}
WITH_REAL_NODE = SERVICES | {service.name: service for service in real.SERVICES}
