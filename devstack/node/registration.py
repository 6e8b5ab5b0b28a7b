"""The Node object and its heartbeat."""

import asyncio
import time

import structlog

from adapters.kube.api import KubeApi, path_of
from devstack.node.pod_status import timestamp
from domain.errors import Outage

log = structlog.get_logger()

NODE_NAME = "simulated"
_CAPACITY = {"cpu": "10000", "memory": "32Ti", "ephemeral-storage": "100Ti", "pods": "20000"}
_HEARTBEAT_SECONDS = 10
_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {
        "name": NODE_NAME,
        "labels": {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux"},
    },
}


async def report_ready(api: KubeApi) -> None:
    await api.apply(_NODE)
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "KubeletReady",
        "message": "the simulated node is running",
        "lastHeartbeatTime": timestamp(time.time()),
    }
    status = {"capacity": _CAPACITY, "allocatable": _CAPACITY, "conditions": [ready]}
    await api.patch(f"{path_of(_NODE)}/status", {"status": status})


async def keep_reporting(api: KubeApi) -> None:
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        try:
            await report_ready(api)
        except Outage as error:
            log.warning("heartbeat missed", error=str(error))
