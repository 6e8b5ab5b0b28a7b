"""The floor: the same objects by concurrent server-side apply and one watch, with nothing durable."""

import asyncio
import json
import time
from pathlib import Path
from uuid import uuid4

from pydantic import SecretStr

from adapters.catalog_file import read_catalog
from adapters.kube.mirror import Mirror
from benchmarks.bench import Bench, bot_token
from domain.box import Box, BoxStatus, Spec, Tier
from domain.catalog import Catalog
from domain.manifests import MANAGED_BY, MANAGER, Credentials, Object, render


def _objects(catalog: Catalog, manager: str) -> list[Object]:
    spec = Spec(tier=Tier.STARTER, release=catalog.default_release)
    box = Box(id=uuid4(), customer_id=uuid4(), status=BoxStatus.PROVISIONING, spec=spec)
    manifests = render(box, Credentials(SecretStr(bot_token()), SecretStr(uuid4().hex)), catalog)
    # Under our own label, the worker's watches would slow the floor down.
    objects: list[Object] = json.loads(json.dumps(list(vars(manifests).values())).replace(MANAGER, manager))
    return objects


async def provision(bench: Bench, count: int) -> float:
    catalog, manager = read_catalog(Path(bench.stack.env()["CLAW_CATALOG"])), f"floor-{uuid4().hex}"
    boxes = [_objects(catalog, manager) for _ in range(count)]
    ready = {namespace["metadata"]["name"]: asyncio.Event() for namespace, *_ in boxes}

    def changed(namespace: str) -> None:
        if any(item["status"].get("availableReplicas") for item in mirror.within(namespace)):
            ready[namespace].set()

    async def one(namespace: Object, *inside: Object) -> None:
        await bench.api.apply(namespace)
        await asyncio.gather(*map(bench.api.apply, inside[:-1]))
        await bench.api.apply(inside[-1])
        await ready[namespace["metadata"]["name"]].wait()

    mirror = Mirror(bench.api, "/apis/apps/v1/deployments", changed, labelSelector=f"{MANAGED_BY}={manager}")
    watching = asyncio.create_task(mirror.run())
    try:
        while not mirror.synced:
            await asyncio.sleep(0.01)
        began = time.monotonic()
        await asyncio.gather(*(one(*objects) for objects in boxes))
        return time.monotonic() - began
    finally:
        watching.cancel()
