"""What people read straight from the cluster."""

import re
from collections.abc import AsyncIterator
from uuid import UUID

from adapters.kube.api import KubeApi
from adapters.kube.boxes import namespace_path
from adapters.postgres import tokens
from domain.box import namespace_of
from domain.capacity import Room, rooms
from domain.catalog import Catalog
from domain.errors import Refused, redact
from domain.manifests import GATEWAY
from starter.client import Fleet

_FOLLOW_SECONDS = 24 * 3600
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


async def capacity(api: KubeApi, catalog: Catalog) -> list[Room]:
    pods = await api.list("/api/v1/pods", fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
    return rooms(catalog, await api.list("/api/v1/nodes"), pods)


async def log_lines(
    fleet: Fleet, api: KubeApi, customer_id: UUID, *, tail: int, follow: bool, previous: bool
) -> AsyncIterator[str]:
    """The agent's log, with its tokens masked and nothing that a terminal would act on."""
    pods_path = f"{namespace_path(namespace_of(customer_id))}/pods"
    pods = await api.list(pods_path, labelSelector=f"app={GATEWAY}")
    if not pods:
        raise Refused(f"the box is {(await fleet.status(customer_id)).status} and has no pod, so it has no log")
    async with fleet.database.connection() as db:
        secrets = await tokens.all_of(db, fleet.keys, customer_id)
    name = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])["metadata"]["name"]
    query = {"tailLines": tail, "follow": str(follow).lower(), "previous": str(previous).lower()}
    async with api.open("GET", f"{pods_path}/{name}/log", query=query, timeout=_FOLLOW_SECONDS) as response:
        async for raw in response.content:
            yield masked(raw.decode(errors="replace"), [secret.get_secret_value() for secret in secrets])


def masked(line: str, secrets: list[str]) -> str:
    # Colours go first: one in the middle of a token would hide it from the search.
    line = "".join(c for c in _COLOURS.sub("", line) if c.isprintable() or c == "\t")
    for secret in secrets:
        line = line.replace(secret, "[redacted]").replace(secret.rpartition(":")[2], "[redacted]")
    return redact(line)
