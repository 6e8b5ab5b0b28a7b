"""The one path by which the cluster comes to agree with Postgres: render, apply, wait."""

import asyncio
from uuid import UUID

import structlog
from pydantic import SecretStr
from temporalio import activity

from activities.boost import Boost
from activities.progress import reporting_progress
from activities.reporting import Reporter
from adapters.keyring import KeyRing
from adapters.kube.boxes import Boxes
from adapters.kube.watcher import Watcher
from adapters.postgres import boxes, jobs, tokens
from adapters.postgres.boxes import State
from adapters.postgres.database import Database
from adapters.token_proxy import TokenProxy
from domain.box import Goal
from domain.catalog import Catalog
from domain.commands import Kind
from domain.errors import Outage, Refused
from domain.manifests import Credentials, render
from domain.readiness import DONE, Cause, Observation, Phase, Rollout
from domain.work import Applied, Wait, Work

log = structlog.get_logger()
# A box that is done this soon is spared the round trips of a wait. Signals are held up for as long.
_GLANCE_SECONDS = 1.5


class Converge:
    def __init__(
        self,
        database: Database,
        keys: KeyRing,
        catalog: Catalog,
        proxy: TokenProxy,
        cluster: Boxes,
        watcher: Watcher,
        boost: Boost,
        report: Reporter,
    ) -> None:
        self._database, self._keys, self._catalog = database, keys, catalog
        self._proxy, self._cluster, self._watcher = proxy, cluster, watcher
        self._boost, self._report = boost, report

    @activity.defn
    async def apply(self, work: Work) -> Applied:
        async with reporting_progress(self._database, work):
            try:
                rollout = await self._apply_latest(work)
                if rollout is None:
                    return Applied(seen=DONE)
                async with self._boost.during(work, rollout):
                    seen = await self._watcher.glance(rollout, _GLANCE_SECONDS)
            except Outage:
                raise
            except Exception as error:
                # Retrying a bug for ever would hold up every later command.
                return Applied(seen=_refusal(error, Phase.SCHEDULING))
        return Applied(rollout=rollout, seen=seen)

    @activity.defn
    async def wait(self, wait: Wait) -> Observation:
        async with reporting_progress(self._database, wait.work) as report, self._boost.during(wait.work, wait.rollout):
            try:
                return await self._watcher.wait(wait.rollout, wait.phase, wait.work.deadlines[wait.phase], report)
            except Refused as error:
                return _refusal(error, wait.phase)

    async def _load(self, customer_id: UUID) -> State:
        async with self._database.connection() as db:
            return await boxes.load(db, customer_id)

    async def _apply_latest(self, work: Work) -> Rollout | None:
        """An attempt can outlive its workflow, so it makes sure that what it wrote is still wanted."""
        state = await self._load(work.customer_id)
        while True:
            applied, rollout = state, None
            if state.goal is Goal.GONE:
                rollout = await self._remove(state)
            elif credentials := await self._credentials(state, work):
                rollout = await self._put(state, credentials, work)
            state = await self._load(work.customer_id)
            if state.box == applied.box:
                return rollout

    async def _credentials(self, state: State, work: Work) -> Credentials | None:
        """None if a proxy token had to be issued first, which changes the box."""
        box = state.box
        bot_secret_id = box.spec.bot.secret_id if box.spec.bot else None
        async with self._database.connection() as db:
            bot, proxy = await tokens.read(db, self._keys, bot_secret_id, box.proxy_token_id)
        if bot is None:
            raise Refused("the box has no bot token; give one with `clawctl update --bot-token-file`")
        # A suspension must not depend on the proxy.
        if proxy or (box.goal is Goal.STOPPED and work.kind is not Kind.ROTATE_TOKEN):
            return Credentials(bot, proxy or SecretStr(""))
        issued = await self._proxy.issue(box.customer_id, box.id)
        async with self._database.transaction() as db:
            await tokens.store_proxy_token(db, self._keys, box, issued.token_id, issued.token)
        return None

    async def _put(self, state: State, credentials: Credentials, work: Work) -> Rollout:
        async def report_loss() -> None:
            async with self._database.transaction() as db:
                message = "the volume was gone, so the agent's data is lost and it has an empty one"
                await jobs.add_note(db, work.job_id, message)
                await self._report.alert(db, Cause.LOST_DATA, message, [state.box.customer_id])

        try:
            rollout = await self._cluster.apply(state.box, render(state.box, credentials, self._catalog), report_loss)
        except Refused:
            if state.box.goal is Goal.STOPPED:
                await self._cluster.halt(state.box)
            raise
        await self._revoke_strays(state)
        return rollout

    async def _remove(self, state: State) -> Rollout | None:
        """An outage of either the cluster or the proxy must not hold up the other half."""
        ended = [*state.leaving, state.box.id] if state.box.status.ended else state.leaving
        rollout, revoked = await asyncio.gather(
            self._cluster.remove(state.box.customer_id, ended),
            self._revoke_strays(state),
            return_exceptions=True,
        )
        if isinstance(rollout, BaseException):
            raise rollout
        if isinstance(revoked, BaseException):
            raise revoked
        return rollout

    async def _revoke_strays(self, state: State) -> None:
        async with self._database.connection() as db:
            strays = await tokens.strays(db, state.box.customer_id)
        await self._proxy.revoke(strays)


def _refusal(error: Exception, phase: Phase) -> Observation:
    if isinstance(error, Refused):
        return Observation(phase=phase, cause=Cause.REFUSED, detail=str(error))
    log.error("unexpected error", exc_info=error)
    return Observation(
        phase=phase, cause=Cause.REFUSED, detail=f"unexpected {type(error).__name__}; see the worker's log"
    )
