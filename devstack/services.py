"""Every service of the stack. A new one needs only an entry here."""

from devstack.control_plane import APISERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER
from devstack.ports import HOST
from devstack.postgres import POSTGRES
from devstack.service import Service, answers, python_module
from devstack.temporal import TEMPORAL
from domain.errors import Refused

NODE = Service(
    "node",
    lambda home: python_module("devstack.node", home.root),
    answers("node", "/readyz"),
    needs=("apiserver",),
    env=lambda _: {"PYTHONUNBUFFERED": "1"},
)
TOKEN_PROXY = Service(
    "token-proxy",
    lambda home: python_module("devstack.token_proxy", home.root),
    answers("token-proxy", "/healthz"),
)
WORKER = Service(
    "worker",
    lambda _: python_module("worker"),
    answers("worker", "/readyz"),
    needs=("apiserver", "postgres", "temporal"),
    env=lambda home: {
        "CLAW_HTTP_HOST": HOST,
        "CLAW_HTTP_PORT": str(home.port("worker")),
        "CLAW_LOG_FORMAT": "json",
    },
    stop_seconds=45,
)

SERVICES = {
    service.name: service
    for service in (
        ETCD,
        APISERVER,
        CONTROLLER_MANAGER,
        SCHEDULER,
        NODE,
        POSTGRES,
        TEMPORAL,
        TOKEN_PROXY,
        WORKER,
    )
}


def service_named(name: str) -> Service:
    if name not in SERVICES:
        raise Refused(f"the local stack has no service named {name!r}; choose from {', '.join(SERVICES)}")
    return SERVICES[name]
