"""The Temporal Schedules, and the same workflows run by hand."""

from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    WorkflowFailureError,
)
from temporalio.service import RPCError, RPCStatusCode

from adapters.settings import WorkerSettings
from adapters.temporal import reaching
from domain.errors import Outage
from domain.fleet_work import Comparison, ComparisonReport, HealthReport
from domain.names import COMPARISON_WORKFLOW, HEALTH_WORKFLOW, TASK_QUEUE

HEALTH, COMPARISON = "health-check", "billing-comparison"
# Temporal skips a run while the last one lasts, so a hung run must end before the next is due.
_LONGEST_SHARE = 0.8
_BY_HAND_TIMEOUT = {HEALTH: timedelta(minutes=4), COMPARISON: timedelta(hours=2)}


async def ensure_schedules(client: Client, settings: WorkerSettings, *, billing: bool) -> None:
    await _ensure(client, HEALTH, HEALTH_WORKFLOW, [], timedelta(seconds=settings.health_seconds))
    if billing:
        await _ensure(
            client, COMPARISON, COMPARISON_WORKFLOW, [Comparison()], timedelta(hours=settings.comparison_hours)
        )


async def lacks_schedules(client: Client) -> bool:
    with reaching():
        try:
            await client.get_schedule_handle(HEALTH).describe()
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return True
            raise
    return False


async def _ensure(client: Client, name: str, workflow: str, arguments: list[Any], every: timedelta) -> None:
    action = ScheduleActionStartWorkflow(
        workflow, args=arguments, id=name, task_queue=TASK_QUEUE, execution_timeout=every * _LONGEST_SHARE
    )
    # Runs missed during an outage would come back to back, and count one bad moment as three.
    schedule = Schedule(
        action, ScheduleSpec(intervals=[ScheduleIntervalSpec(every)]), SchedulePolicy(catchup_window=every)
    )
    with reaching():
        try:
            await client.create_schedule(name, schedule)
        except ScheduleAlreadyRunningError:
            # A pause by an operator stands.
            await client.get_schedule_handle(name).update(
                lambda found: ScheduleUpdate(replace(schedule, state=found.description.schedule.state))
            )


async def run_health_check(client: Client) -> HealthReport:
    return HealthReport.model_validate(await _run(client, HEALTH, HEALTH_WORKFLOW, []))


async def run_comparison(client: Client, comparison: Comparison) -> ComparisonReport:
    return ComparisonReport.model_validate(await _run(client, COMPARISON, COMPARISON_WORKFLOW, [comparison]))


async def _run(client: Client, name: str, workflow: str, arguments: list[Any]) -> Any:
    with reaching():
        try:
            return await client.execute_workflow(
                workflow,
                args=arguments,
                id=f"{name}-by-hand-{uuid4()}",
                task_queue=TASK_QUEUE,
                execution_timeout=_BY_HAND_TIMEOUT[name],
            )
        except WorkflowFailureError as error:
            raise Outage(
                f"the {name.replace('-', ' ')} did not finish: {error.cause.__cause__ or error.cause}"
            ) from error
