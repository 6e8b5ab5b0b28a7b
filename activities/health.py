"""The health check. It counts in SQL, and leaves every change of a box to that box's workflow."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from itertools import islice
from uuid import UUID

from temporalio import activity

from activities.progress import heartbeating
from activities.reporting import Reporter
from adapters.kube.api import KubeApi
from adapters.kube.survey import Found, survey
from adapters.postgres import entitlements, health, incidents, jobs
from adapters.postgres.database import Database
from adapters.postgres.health import Resting
from adapters.settings import HealthSettings
from adapters.temporal import Workflows
from domain.box import BoxStatus, namespace_of
from domain.commands import Command, Kind
from domain.errors import Outage, Refused
from domain.fleet_work import LISTED, HealthReport, Sweep
from domain.lifecycle import Order, Verdict
from domain.readiness import DONE, Cause

_CLUSTER_ATTEMPTS = 3
# Longer than a change and its undoing can take on the default deadlines.
_STALLED_AFTER = timedelta(minutes=16)
_SIGNALS_AT_ONCE = 50


class _Findings:
    def __init__(self, sweep: Sweep) -> None:
        self._command_id = f"sweep-{sweep.id}"
        self.orders: dict[UUID, Order] = {}
        self.alerts: defaultdict[Cause, dict[UUID, str]] = defaultdict(dict)

    def order(self, box: Resting, kind: Kind, verdict: Verdict | None = None) -> None:
        command = Command(kind=kind, command_id=self._command_id)
        self.orders[box.customer_id] = Order(command=command, verdict=verdict, by_hand=False)

    def judge(self, box: Resting, found: Found, failures: int | None, limit: int) -> None:
        """`failures` is None for a box that is not counted."""
        if found.volume_doomed:
            self.alerts[Cause.LOST_DATA][box.customer_id] = "the volume is deleted, and goes when the pod next stops"
        if found.missing:
            self.alerts[Cause.OBJECTS_MISSING][box.customer_id] = f"missing: {', '.join(sorted(found.missing))}"
        rescaled = found.replicas != int(box.should_run)
        # An unsettled box is being put right already.
        if box.settled and (found.missing or rescaled or (box.should_run and not box.has_live_token)):
            self.order(box, Kind.REPAIR)
        elif failures is not None and failures >= limit:
            problem = str(found.seen or Cause.OBJECTS_MISSING)
            self.alerts[found.seen.cause if found.seen else Cause.OBJECTS_MISSING][box.customer_id] = problem
            if box.told != BoxStatus.UNHEALTHY:
                self.order(box, Kind.HEALTH_CHECK, Verdict(version=box.version, problem=problem))
        elif failures == 0 and box.settled and box.status == BoxStatus.UNHEALTHY:
            self.order(box, Kind.HEALTH_CHECK, Verdict(version=box.version, problem=None))


class Health:
    def __init__(
        self, database: Database, api: KubeApi, workflows: Workflows, settings: HealthSettings, report: Reporter
    ) -> None:
        self._database, self._api, self._workflows = database, api, workflows
        self._settings, self._report = settings, report

    @activity.defn
    async def sweep(self, sweep: Sweep) -> HealthReport:
        findings = _Findings(sweep)
        async with heartbeating():
            async with self._database.connection() as db:
                await entitlements.keep_serving(db)
                # Only a box that rests both before and after the cluster is read can be judged by it.
                resting = await health.resting_boxes(db)
                findings.alerts[Cause.STALLED_JOB] = await health.stalled(db, _STALLED_AFTER)
            try:
                found = await survey(self._api)
            except (Outage, Refused) as error:
                if activity.info().attempt < _CLUSTER_ATTEMPTS:
                    raise Outage(str(error)) from error
                async with self._database.transaction() as db:
                    await self._report.alert(db, Cause.CLUSTER_UNREACHABLE, str(error), now=sweep.now)
                return HealthReport(sweep_id=sweep.id, error=str(error))
            report = await self._record(sweep, resting, found, findings)
            customer_ids = list(findings.orders)
            for start in range(0, len(customer_ids), _SIGNALS_AT_ONCE):
                await asyncio.gather(*map(self._workflows.signal, customer_ids[start : start + _SIGNALS_AT_ONCE]))
        self._report.swept(report)
        return report

    async def _record(
        self, sweep: Sweep, resting: list[Resting], cluster: Mapping[str, Found], findings: _Findings
    ) -> HealthReport:
        async with self._database.connection() as db:
            still = set(await health.resting_boxes(db))
            boxes = {box: cluster[namespace_of(box.customer_id)] for box in resting if box in still}
            ready = {box: found.seen == DONE for box, found in boxes.items() if box.should_run}
            failures = await health.count(db, sweep.id, ready)
            for box, found in boxes.items():
                if box.id in failures or not box.should_run:
                    findings.judge(box, found, failures.get(box.id), self._settings.health_failures)
            for customer_id, order in findings.orders.items():
                await jobs.add(db, customer_id, order, "health", arrived=False)
        for cause, messages in findings.alerts.items():
            if messages:
                async with self._database.transaction() as db:
                    await self._report.alert(db, cause, next(iter(messages.values())), messages, sweep.now)
        healthy = sum(count == 0 for count in failures.values())
        orders = {customer_id: order.command.kind for customer_id, order in islice(findings.orders.items(), LISTED)}
        return HealthReport(
            sweep_id=sweep.id, ready=healthy, not_ready=len(failures) - healthy, jobs=len(findings.orders), some=orders
        )

    @activity.defn
    async def resolve_incidents(self, sweep: Sweep) -> bool:
        async with self._database.transaction() as db:
            await incidents.resolve_quiet(db, sweep.now, timedelta(seconds=self._settings.quiet_seconds))
        return True
