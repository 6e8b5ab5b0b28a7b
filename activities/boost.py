"""The fast start: an agent's start is CPU-bound, so its pod gets more CPU until it has warmed up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import structlog
from temporalio import activity

from adapters.kube.api import ApiRefused
from adapters.kube.boost import Resizer
from adapters.kube.watcher import Watcher
from adapters.postgres import boosts, boxes
from adapters.postgres.database import Database
from domain.box import Goal
from domain.catalog import Catalog
from domain.errors import Outage, Refused
from domain.manifests import Object, cpu_limit, render_quota
from domain.readiness import Phase, Rollout
from domain.work import Moment, Work

log = structlog.get_logger()
_RETRY = timedelta(seconds=5)


class Boost:
    def __init__(
        self, database: Database, catalog: Catalog, resizer: Resizer, watcher: Watcher, millicores: int
    ) -> None:
        self._database, self._catalog, self._millicores = database, catalog, millicores
        self._resizer, self._watcher = resizer, watcher

    @asynccontextmanager
    async def during(self, work: Work, rollout: Rollout) -> AsyncIterator[None]:
        """Speeds up any pod that starts while the block runs. A retry gets none: it might never warm up."""
        if not (self._millicores and work.job_id and rollout.goal is Goal.RUNNING):
            yield
            return
        boosting = asyncio.create_task(self._boost_starting_pods(work, rollout))
        try:
            yield
        finally:
            boosting.cancel()
            await asyncio.wait([boosting])

    async def _boost_starting_pods(self, work: Work, rollout: Rollout) -> None:
        # The kubelet looks at a pod once a second, so asking while it makes the container gains that second.
        async for pod, on_course in self._watcher.starting_pods(rollout):
            try:
                if not on_course:
                    # A resize that finds no running container misses the pod's cgroup, which under cgroup v1
                    # keeps any container from starting.
                    await self._resizer.restore_pods(rollout.namespace)
                elif cpu_limit(pod) < self._millicores and await self._resizer.available():
                    await self._raise(work, pod)
            except (Outage, Refused) as error:
                log.warning("the pod starts at its tier's limit", error=str(error))

    async def _raise(self, work: Work, pod: Object) -> None:
        at_most = timedelta(seconds=work.deadlines[Phase.SCHEDULING] + work.deadlines[Phase.STARTING])
        async with self._database.connection() as db:
            box = (await boxes.load(db, work.customer_id)).box
            # Postgres first, so that whatever is raised is known to need lowering.
            if not await boosts.begin(db, box.id, work.version, self._millicores, at_most):
                return
        quota = render_quota(box.but(boost_millicores=self._millicores), self._catalog)
        await self._resizer.raise_limit(quota, pod, self._millicores)

    @activity.defn
    async def lower_cpu(self, moment: Moment) -> bool:
        """Trouble only puts it off, so that the customer's commands need not wait."""
        async with self._database.connection() as db:
            box = (await boxes.load(db, moment.customer_id)).box
        try:
            if box.status.provisioned:
                await self._resizer.lower_limit(render_quota(box.but(boost_millicores=None), self._catalog))
        except (Outage, Refused) as error:
            # Without a namespace there is nothing to lower.
            if not (isinstance(error, ApiRefused) and error.status == 404):
                log.warning("the CPU limit is still raised", error=str(error))
                async with self._database.connection() as db:
                    await boosts.postpone(db, box.id, max(moment.now, datetime.now(UTC)) + _RETRY)
                return False
        async with self._database.connection() as db:
            await boosts.end(db, box.id)
        return True
