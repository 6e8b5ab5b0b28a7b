"""Temporal's development server, with its Web UI and a database file."""

from devstack.home import Home
from devstack.ports import HOST
from devstack.service import GO_ENV, Service, answers, flags

_PRAGMAS = {"journal_mode": "WAL", "synchronous": "OFF", "cache_size": -65536}

_DYNAMIC_CONFIG = {
    # One process serves every partition, so more of them only add forwarding between pollers and tasks.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # The server has a single shard, which these rates would otherwise throttle in a burst.
    "history.transferProcessorMaxPollRPS": 200,
    "history.timerProcessorMaxPollRPS": 200,
    "frontend.rps": 20_000,
    "frontend.namespaceRPS": 20_000,
    "frontend.namespaceRPS.visibility": 1_000,
    "history.rps": 20_000,
    "matching.rps": 20_000,
    "system.enableActivityEagerExecution": "true",
    "frontend.enableServerVersionCheck": "false",
}


def _command(home: Home) -> list[str]:
    options = {
        "db-filename": home.data / "temporal.db",
        "ip": HOST,
        "port": home.port("temporal"),
        "ui-port": home.port("temporal-ui"),
        "log-level": "warn",
    }
    return [
        home.program("temporal"),
        "server",
        "start-dev",
        *flags(options),
        *(f"--sqlite-pragma={name}={value}" for name, value in _PRAGMAS.items()),
        *(f"--dynamic-config-value={name}={value}" for name, value in _DYNAMIC_CONFIG.items()),
    ]


TEMPORAL = Service(
    "temporal",
    _command,
    # The Web UI answers this by asking the server, so it vouches for both.
    answers("temporal-ui", "/api/v1/namespaces/default"),
    extra_ports=("temporal-ui",),
    env=lambda _: GO_ENV,
)
