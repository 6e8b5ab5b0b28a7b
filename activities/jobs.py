"""The steps that record commands and begin jobs. Each is one transaction."""

from datetime import UTC, datetime, timedelta

from temporalio import activity

from activities.outcomes import end_job, save_and_tell
from activities.recovery import Recovery
from activities.reporting import Reporter
from adapters.postgres import backups, billing, boxes, entitlements, jobs, pauses, run_schedules, runs, tokens
from adapters.postgres.boxes import State
from adapters.postgres.database import Connection, Database, all_or_refused
from adapters.postgres.jobs import Ended, OpenJob
from domain import lifecycle
from domain.billing import after_a_person
from domain.box import Box, BoxStatus, Goal, Hold
from domain.commands import Kind
from domain.errors import Refused
from domain.readiness import Phase
from domain.work import Inbox, Receipt, Turn, View, Work

# Commands sent in one breath each get their try, but a queue cannot keep a suspend or destroy waiting longer.
_STOP_PATIENCE = timedelta(seconds=2)
# A retry has no job to fail, so a short deadline would only add to the history.
_RETRY_SECONDS = 120
_ROOM_RETRY = timedelta(seconds=30)


class Jobs:
    def __init__(self, database: Database, deadlines: dict[Phase, float], recovery: Recovery, report: Reporter) -> None:
        self._database, self._deadlines = database, deadlines
        self._recovery, self._report = recovery, report

    @activity.defn
    async def take_turn(self, inbox: Inbox) -> Turn:
        """Record the signals, and begin the next job or resume the one in hand."""
        if inbox.signals_before == 0:
            await self._recovery.salvage_earlier_runs(inbox)
        async with self._database.transaction() as db:
            receipt, state, job = await _record(db, inbox)
            if state.next_purge and state.next_purge <= inbox.now:
                await boxes.purge(db, inbox.customer_id, inbox.now)
                await tokens.release_unused(db, inbox.customer_id)
                state = await boxes.load(db, inbox.customer_id)
            job, paused = await _heed_pauses(db, state, job)
            ended = None
            if job and not job.begun:
                ended = await self._begin(db, job, state)
                state = await boxes.load(db, inbox.customer_id)
            if job and not ended:
                interruption, waited = await _superseder(db, job, state)
                receipt = receipt.but(interruption=interruption)
                if waited > _STOP_PATIENCE:
                    ended = await end_job(db, job, state, job.failure or interruption)
        if ended:
            self._report.job_ended(ended)
            return Turn(receipt=receipt, view=_view(state.box, None), due=inbox.now)
        # An admin suspension that failed is retried even under a pause.
        retries = (state.leaving or not state.box.settled) and (not paused or _held_by_admin(state))
        work = self._work(state, job) if job or retries else None
        due = state.boost_until if paused else _next_look(state, inbox.now)
        if fit_room := state.wanted_room != state.box.room:
            due = min(due or inbox.now + _ROOM_RETRY, inbox.now + _ROOM_RETRY)
        over = not work and not paused and state.box.status is BoxStatus.DESTROYED and due is None
        lower_cpu = state.boost_until is not None and state.boost_until <= max(inbox.now, datetime.now(UTC))
        view = _view(state.box, job).but(paused=paused)
        return Turn(receipt=receipt, view=view, work=work, lower_cpu=lower_cpu, fit_room=fit_room, due=due, over=over)

    @activity.defn
    async def record_signals(self, inbox: Inbox) -> Receipt:
        """Record signals that arrive during a wait, and say whether they end it."""
        async with self._database.transaction() as db:
            receipt, state, job = await _record(db, inbox)
            if inbox.version not in (None, state.box.version):
                # Temporal lost a workflow task whose local steps had ended this work and begun the next.
                return receipt.but(interruption="the box has moved on")
            if job is None:
                wants_room = state.wanted_room != state.box.room
                return receipt.but(interruption="a run needs room" if wants_room else None)
            interruption = (await _superseder(db, job, state))[0] if job.begun else "a new command has arrived"
        return receipt.but(interruption=interruption)

    async def _begin(self, db: Connection, job: OpenJob, state: State) -> Ended | None:
        try:
            box = lifecycle.decide(state.box, job.order, state.context(job.id))
            await backups.require(db, box.customer_id, job.order.command.snapshot)
            async with all_or_refused(db):
                await self._store(db, job.order, box, state)
        except Refused as error:
            return await end_job(db, job, state, str(error))
        # A box that was failing already has no good state to return to, and this change may be what mends it.
        was_good = state.box.settled and state.box.problem is None
        await jobs.begin(db, job.id, box.id, state.revision_id if was_good else None)
        return await end_job(db, job, state, None) if box.settled or job.order.verdict else None

    async def _store(self, db: Connection, order: lifecycle.Order, box: Box, state: State) -> None:
        kind = order.command.kind
        if order.verdict:
            await save_and_tell(db, box, state)
            return
        if kind is Kind.PROVISION and box.spec.bot:
            await tokens.claim_bot(db, box.customer_id, box.spec.bot.id)
        await boxes.save(db, box, state, box.spec.settings if kind in (Kind.PROVISION, Kind.UPDATE) else None)
        if kind in (Kind.SUSPEND, Kind.DESTROY, Kind.MOVE) and not state.box.status.ended:
            await runs.cancel(db, [run.id for run in await runs.open_of(db, box.customer_id) if run.is_ended_by(kind)])
        if kind is Kind.DESTROY:
            await run_schedules.delete(db, [each.id for each in await run_schedules.of(db, box.customer_id)])
        if order.adoption:
            await boxes.mark_adopted(db, box.id, box.adopted)
        await self._keep_billing_true(db, order, box, state)

    async def _keep_billing_true(self, db: Connection, order: lifecycle.Order, box: Box, state: State) -> None:
        funding = after_a_person(state.funding, order.command) if order.by_hand else state.funding
        if funding != state.funding:
            await billing.remember(db, box.customer_id, funding)
        if box.status.provisioned or state.box.status.provisioned:
            catalog = state.catalog if box.spec.catalog == state.box.spec.catalog else state.latest
            await entitlements.follow(db, box, funding.plan, catalog)
        # A customer who has paid may have been waiting for this bot token, and a hold may start or end a countdown.
        if order.by_hand and funding.plan and (box.status is BoxStatus.PENDING or funding.plan.status == "canceled"):
            await billing.hint(db, box.customer_id)

    def _work(self, state: State, job: OpenJob | None) -> Work:
        work = Work(
            customer_id=state.box.customer_id, version=state.box.version, goal=state.goal, deadlines=self._deadlines
        )
        if job is None:
            return work.but(deadlines={phase: max(s, _RETRY_SECONDS) for phase, s in self._deadlines.items()})
        return work.but(job_id=job.id, kind=job.order.command.kind, restoring=job.failure is not None)


async def _record(db: Connection, inbox: Inbox) -> tuple[Receipt, State, OpenJob | None]:
    await boxes.lock(db, inbox.customer_id)
    recorded = await jobs.record(db, inbox)
    state = await boxes.load(db, inbox.customer_id)
    due = state.hinted or (state.review_at is not None and state.review_at <= inbox.now)
    # Billing decides when the pause is over, so that it acts on what is true by then.
    review = due and not state.pause() and not await jobs.any_waiting(db, inbox.customer_id)
    return Receipt(signals_recorded=recorded, review=review), state, await jobs.head(db, inbox.customer_id)


async def _heed_pauses(db: Connection, state: State, job: OpenJob | None) -> tuple[OpenJob | None, bool]:
    """The job that may run, and whether a pause holds other work back."""
    customer_id = state.box.customer_id
    pause = state.pause(job.order.command.target if job else None)
    if pause is None:
        if state.parked:
            await pauses.unpark(db, customer_id)
        return job, False
    await pauses.park(db, customer_id, pause)
    # An adoption changes nothing on the target.
    if job is None or job.begun or job.order.adoption:
        return job, True
    if state.box.status.provisioned and await jobs.put_suspension_first(db, customer_id):
        return await jobs.head(db, customer_id), True
    return None, True


def _held_by_admin(state: State) -> bool:
    return state.goal is Goal.STOPPED and Hold.ADMIN in state.box.holds


def _next_look(state: State, now: datetime) -> datetime | None:
    times = (state.next_purge, state.review_at, state.boost_until, now if state.hinted else None)
    return min(filter(None, times), default=None)


async def _superseder(db: Connection, job: OpenJob, state: State) -> tuple[str | None, timedelta]:
    for command, waited in await jobs.waiting_stops(db, state.box.customer_id):
        may_run = command.is_admin_suspension or not state.pause()
        if may_run and lifecycle.supersedes(command, job.order.command.kind, state.box.goal):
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
