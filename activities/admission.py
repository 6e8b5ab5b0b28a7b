"""The steps that decide whether and when a run starts. They touch no cluster."""

from datetime import timedelta

from temporalio import activity

from activities.progress import heartbeating
from activities.reporting import Reporter
from adapters import store
from adapters.keyring import KeyRing
from adapters.postgres import backups, boxes, catalogs, new_runs, runs
from adapters.postgres.database import Database
from adapters.temporal import Workflows
from domain.agenda import Reason
from domain.errors import Outage, Refused
from domain.fleet_work import Sweep
from domain.readiness import Cause
from domain.runs import MOST_RUNNING, RunKind, RunRef, RunState, Trigger, may_start, why_no_agent_run


class Admission:
    def __init__(
        self, database: Database, keys: KeyRing, workflows: Workflows, keep_runs: timedelta, report: Reporter
    ) -> None:
        self._database, self._keys, self._workflows = database, keys, workflows
        self._keep_runs, self._report = keep_runs, report

    @activity.defn
    async def trigger(self, trigger: Trigger) -> bool:
        """False if the schedule skips this turn. It then shows why."""
        async with self._database.transaction() as db:
            schedule = await runs.schedule(db, trigger.schedule_id)
            if schedule is None:
                return False
            try:
                actor = f"schedule {schedule.name}"
                run = await new_runs.agent_run(db, schedule.customer_id, schedule, actor, trigger.key, trigger.now)
            except Refused as error:
                await runs.note_skip(db, schedule.id, f"{trigger.now:%Y-%m-%d %H:%M:%S}Z: {error}")
                return False
        await self._workflows.start_run(run.id)
        return True

    @activity.defn
    async def admit(self, ref: RunRef) -> bool:
        """False while the run has to stay in line."""
        async with self._database.transaction() as db:
            customer_id = (await runs.get(db, ref.run_id)).customer_id
            await boxes.lock(db, customer_id)
            run, state = await runs.get(db, ref.run_id), await boxes.load(db, customer_id)
            if run.state is not RunState.QUEUED:
                return True
            if not run.recipe.errand and (not state.box.agenda.empty or not state.box.status.provisioned):
                return False
            if run.recipe.kind is RunKind.AGENT and why_no_agent_run(state.box, state.pause()):
                return False
            line, schedule = await runs.open_of(db, customer_id), await runs.schedule(db, run.schedule_id)
            place = [each.id for each in line].index(run.id)
            others = [*line[:place], *(each for each in line[place + 1 :] if each.started_at)]
            if not may_start(run, others, schedule.cap if schedule else MOST_RUNNING):
                return False
            await runs.start(db, run, run.target or state.target)
        return True

    @activity.defn
    async def keep_up(self, sweep: Sweep) -> int:
        """Begin the daily backups that are due, and delete what has outlived its retention."""
        async with heartbeating():
            async with self._database.connection() as db:
                await runs.prune(db, sweep.now - self._keep_runs)
                stores = [name for name, each in (await catalogs.latest(db)).targets.items() if each.backups]
                due, expired = await backups.due(db, stores, sweep.now), await backups.expired(db, sweep.now)
            for customer_id, key in due:
                async with self._database.transaction() as db:
                    try:
                        run = await new_runs.backup(db, self._keys, customer_id, Reason.DAILY, "daily backup", key)
                    except Refused as error:
                        await self._report.alert(db, Cause.BACKUP, str(error), [customer_id])
                        continue
                await self._workflows.start_run(run.id)
            for repository in expired:
                try:
                    await store.delete(repository)
                except (Outage, Refused) as error:
                    async with self._database.transaction() as db:
                        await self._report.alert(db, Cause.BACKUP, f"an expired backup was not deleted: {error}")
                    break
                async with self._database.connection() as db:
                    await backups.forget(db, repository)
        return len(due)
