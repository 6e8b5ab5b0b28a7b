"""The workflows that serve the whole fleet."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.billing import Billing
    from activities.health import Health
    from activities.notices import Notices
    from domain.fleet_work import Channel, Comparison, ComparisonReport, HealthReport, Sweep
    from domain.names import COMPARISON_WORKFLOW, HEALTH_WORKFLOW, OUTBOX_WORKFLOW
    from workflows.steps import SPARINGLY, run_long, run_short


@workflow.defn(name=HEALTH_WORKFLOW)
class HealthWorkflow:
    @workflow.run
    async def run(self) -> HealthReport:
        sweep = Sweep(id=workflow.info().first_execution_run_id, now=workflow.now())
        report = await run_long(Health.sweep, sweep, "check every box")
        # Quiet means nothing while the cluster cannot be seen.
        if report.error is None:
            await run_short(Health.resolve_incidents, sweep, "resolve quiet incidents")
        return report


@workflow.defn(name=COMPARISON_WORKFLOW)
class BillingComparisonWorkflow:
    @workflow.run
    async def run(self, comparison: Comparison) -> ComparisonReport:
        return await run_long(Billing.compare_with_stripe, comparison, "compare every subscription", SPARINGLY)


@workflow.defn(name=OUTBOX_WORKFLOW)
class OutboxWorkflow:
    """One runs for each channel at a time, which keeps notices in order and sends each once."""

    @workflow.run
    async def run(self, channel: Channel) -> int:
        return await run_long(Notices.send_notices, channel, f"send to {channel}")
