"""The steps that read and write a customer's jobs and desired state. Each is one transaction."""

from datetime import timedelta
from uuid import uuid4

from temporalio import activity

from activities.recovery import Recovery
from activities.reporting import Reporter
from adapters.postgres import boxes, entitlements, jobs, tokens
from adapters.postgres.boxes import State
from adapters.postgres.database import Connection, Database
from adapters.postgres.jobs import Ended, OpenJob
from domain import lifecycle
from domain.box import AgentSettings, Box, BoxStatus, Goal
from domain.catalog import Catalog
from domain.commands import Kind
from domain.errors import Refused
from domain.readiness import Phase
from domain.work import Inbox, Outcome, Receipt, Turn, View, Work

# Commands sent in one breath each get their try, but a queue cannot keep a suspend or destroy waiting longer.
_STOP_PATIENCE = timedelta(seconds=2)
# A retry has no job to fail, so a short deadline would only add to the history.
_RETRY_SECONDS = 120


class Jobs:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        deadlines: dict[Phase, float],
        recovery: Recovery,
        report: Reporter,
    ) -> None:
        self._database, self._catalog, self._deadlines = database, catalog, deadlines
        self._recovery, self._report = recovery, report

    @activity.defn
    async def take_turn(self, inbox: Inbox) -> Turn:
        """Record the signals, and begin the next job or resume the one in hand."""
        if inbox.signals_before == 0:
            await self._recovery.salvage_earlier_runs(inbox)
        async with self._database.transaction() as db:
            await boxes.lock(db, inbox.customer_id)
            recorded = await jobs.record(db, inbox)
            state, job = await boxes.load(db, inbox.customer_id), await jobs.head(db, inbox.customer_id)
            if state.next_purge and state.next_purge <= inbox.now:
                await boxes.purge(db, inbox.customer_id, inbox.now)
                await tokens.release_unused(db, inbox.customer_id)
                state = await boxes.load(db, inbox.customer_id)
            ended = None
            if job and not job.begun:
                ended = await self._begin(db, job, state)
                state = await boxes.load(db, inbox.customer_id)
            interruption = None
            if job and not ended:
                interruption, waited = await _superseder(db, job, state)
                if waited > _STOP_PATIENCE:
                    ended = await _end(db, job, state, job.failure or interruption)
        receipt = Receipt(signals_recorded=recorded, interruption=interruption)
        if ended:
            self._report.job_ended(ended)
            return Turn(receipt=receipt, view=_view(state.box, None), due=inbox.now)
        work = self._work(state, job) if job or state.leaving or not state.box.settled else None
        over = not work and state.box.status is BoxStatus.DESTROYED and state.next_purge is None
        return Turn(receipt=receipt, view=_view(state.box, job), work=work, due=state.next_purge, over=over)

    async def _begin(self, db: Connection, job: OpenJob, state: State) -> Ended | None:
        context = lifecycle.Context(
            stored=state.stored, default_release=self._catalog.default_release, new_box_id=uuid4()
        )
        kind = job.order.command.kind
        try:
            box = lifecycle.decide(state.box, job.order, context)
            if kind is Kind.PROVISION and box.spec.bot:
                await tokens.claim_bot(db, box.customer_id, box.spec.bot.id)
        except Refused as error:
            return await _end(db, job, state, str(error))
        await self._save(db, box, state, box.spec.settings if kind in (Kind.PROVISION, Kind.UPDATE) else None)
        await jobs.begin(db, job.id, box.id, state.revision_id)
        return await _end(db, job, state, None) if box.status is BoxStatus.PENDING else None

    async def _save(self, db: Connection, box: Box, before: State, columns: AgentSettings | None) -> None:
        await boxes.save(db, box, before, columns)
        if box.spec.tier and (box.status.provisioned or before.box.status.provisioned):
            await entitlements.follow(db, box, self._catalog.tiers[box.spec.tier].tokens_limit)

    def _work(self, state: State, job: OpenJob | None) -> Work:
        work = Work(
            customer_id=state.box.customer_id,
            version=state.box.version,
            goal=state.goal,
            deadlines=self._deadlines,
        )
        if job is None:
            return work.but(deadlines={phase: max(s, _RETRY_SECONDS) for phase, s in self._deadlines.items()})
        return work.but(job_id=job.id, kind=job.order.command.kind, restoring=job.failure is not None)

    @activity.defn
    async def record_signals(self, inbox: Inbox) -> Receipt:
        """Record signals that arrive during a wait, and say whether they end it."""
        async with self._database.transaction() as db:
            await boxes.lock(db, inbox.customer_id)
            recorded = await jobs.record(db, inbox)
            job = await jobs.head(db, inbox.customer_id)
            if job is None:
                return Receipt(signals_recorded=recorded)
            if not job.begun:
                return Receipt(signals_recorded=recorded, interruption="a new command has arrived")
            interruption, _ = await _superseder(db, job, await boxes.load(db, inbox.customer_id))
        return Receipt(signals_recorded=recorded, interruption=interruption)

    @activity.defn
    async def finish(self, outcome: Outcome) -> bool:
        """Record what the cluster showed. False if that is no longer news."""
        work = outcome.work
        async with self._database.transaction() as db:
            await boxes.lock(db, work.customer_id)
            state = await boxes.load(db, work.customer_id)
            job = await jobs.head(db, work.customer_id) if work.job_id else None
            # A retry, or a workflow that was reset, reports on a state that has since moved on.
            if state.box.version != work.version or (job and job.id) != work.job_id:
                return False
            if outcome.failure is None:
                ended = await _succeed(db, job, state, work)
            elif outcome.interruption:
                ended = await _end(db, job, state, job.failure or outcome.failure) if job else None
            else:
                ended = await self._fail(db, job, state, outcome.failure)
        if job and outcome.failure and not outcome.interruption:
            self._report.alert(outcome.seen.cause, outcome.failure)
        if ended:
            self._report.job_ended(ended)
        return True

    async def _fail(self, db: Connection, job: OpenJob | None, state: State, failure: str) -> Ended | None:
        box = state.box
        if job and job.failure is None and job.revision_before:
            good = await boxes.revision(db, job.revision_before)
            if lifecycle.restorable(job.order.command.kind, box, good):
                columns = lifecycle.restored_columns(state.stored, box.spec.settings, good.settings)
                await self._save(db, box.but(spec=good), state, columns)
                await jobs.begin_undoing(db, job.id, failure)
                return None
        await boxes.save(db, lifecycle.fail(box, failure), state)
        if job is None:
            return None
        if job.failure:
            failure = f"{job.failure}; the last good state is back, but {failure}"
        return await _end(db, job, state, f"{failure}; retries go on")


async def _succeed(db: Connection, job: OpenJob | None, state: State, work: Work) -> Ended | None:
    if work.goal is Goal.GONE:
        await boxes.mark_destroyed(db, state.leaving)
        if state.box.goal is not Goal.GONE:
            # That was the previous box's namespace. The job goes on with its own.
            return None
    await boxes.save(db, lifecycle.settle(state.box), state)
    if job is None:
        await tokens.release_unused(db, work.customer_id)
        return None
    return await _end(db, job, state, job.failure and f"{job.failure}; returned to the last good state")


async def _end(db: Connection, job: OpenJob, state: State, error: str | None) -> Ended:
    ended = await jobs.end(db, job, error)
    await tokens.release_unused(db, state.box.customer_id)
    return ended


async def _superseder(db: Connection, job: OpenJob, state: State) -> tuple[str | None, timedelta]:
    for command, waited in await jobs.waiting_stops(db, state.box.customer_id):
        if lifecycle.supersedes(command, job.order.command.kind, state.box.goal):
            kept = "; its change is kept for when the box next runs" if command.kind is Kind.SUSPEND else ""
            return f"superseded by a {command.kind}{kept}", waited
    return None, timedelta()


def _view(box: Box, job: OpenJob | None) -> View:
    return View(
        customer_id=box.customer_id,
        status=box.status,
        tier=box.spec.tier,
        holds=tuple(sorted(box.holds)),
        problem=box.problem,
        job=job.order.command.kind if job else None,
        job_id=job.id if job else None,
    )
