"""What each operation asks of Temporal and of the API server."""

import asyncio
from collections import Counter
from uuid import UUID

from temporalio.api.enums.v1 import EventType

from benchmarks.bench import Bench, Figure
from domain.box import Tier
from domain.commands import Command, JobStatus, Kind
from domain.inputs import Update

_ACTIONS = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED,
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
    EventType.EVENT_TYPE_MARKER_RECORDED,
    EventType.EVENT_TYPE_TIMER_STARTED,
)
_LIFE = (
    (Command(kind=Kind.PROVISION, tier=Tier.STARTER), None),
    (Command(kind=Kind.UPDATE), Update.parse({"telegram_user_ids": [5678]})),
    (Command(kind=Kind.RESIZE, tier=Tier.PRO), None),
    (Command(kind=Kind.SUSPEND), None),
    (Command(kind=Kind.REACTIVATE), None),
    (Command(kind=Kind.DESTROY), None),
)


async def _so_far(bench: Bench, customer_id: UUID) -> Counter[str]:
    # A job is complete a moment before its workflow task is.
    await asyncio.sleep(1)
    history = await (await bench.fleet.workflows()).client.get_workflow_handle(str(customer_id)).fetch_history()
    writes = await bench.stack.cluster_writes()
    return Counter(
        events=len(history.events),
        actions=sum(event.event_type in _ACTIONS for event in history.events),
        writes=sum(str(customer_id) in each["requestURI"] for each in writes),
    )


async def run(bench: Bench) -> list[Figure]:
    (customer_id,) = await bench.customers(1)
    figures, before = [], Counter[str]()
    for command, update in _LIFE:
        job = await bench.fleet.wait((await bench.fleet.submit(customer_id, command, update)).job_id)
        assert job.status == JobStatus.COMPLETE, job.error
        after = await _so_far(bench, customer_id)
        for unit in after:
            limit = 25 if (command.kind, unit) == (Kind.PROVISION, "events") else None
            figures.append(Figure(f"One {command.kind}", after[unit] - before[unit], unit, limit=limit))
        before = after
    return figures
