"""Alerts with one cause make one incident, of which ops hear when it opens and when it resolves."""

from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from adapters.postgres import outbox
from adapters.postgres.database import Connection
from domain.model import Model


class Incident(Model):
    id: int
    cause: str
    message: str
    opened_at: datetime
    last_alert_at: datetime
    resolved_at: datetime | None
    customer_ids: tuple[UUID, ...]


async def alert(db: Connection, cause: str, message: str, customer_ids: Collection[UUID], now: datetime | None) -> None:
    """Needs a transaction."""
    # An upsert alone would use up an id for each alert, and the gaps would look like missing incidents.
    (incident,) = await db.fetch(
        """
        WITH joined AS (
            UPDATE claw_incidents SET message = $2, last_alert_at = greatest(last_alert_at, coalesce($3, now()))
            WHERE cause = $1 AND resolved_at IS NULL RETURNING id, false AS opened
        ), made AS (
            INSERT INTO claw_incidents (cause, message, opened_at, last_alert_at)
            SELECT $1, $2, coalesce($3, now()), coalesce($3, now()) WHERE NOT EXISTS (TABLE joined)
            ON CONFLICT (cause) WHERE resolved_at IS NULL DO UPDATE SET message = $2 RETURNING id, xmax = 0
        )
        TABLE joined UNION ALL TABLE made
        """,
        *(cause, message, now),
    )
    await db.execute(
        "INSERT INTO claw_incident_customers SELECT $1, unnest($2::uuid[]) ON CONFLICT DO NOTHING",
        incident["id"],
        list(customer_ids),
    )
    if incident["opened"]:
        first = next(iter(customer_ids), None)
        who = f"\n{len(customer_ids)} customer(s) so far, such as {first}; see `clawctl incidents`" if first else ""
        await outbox.tell_ops(db, f"Incident {incident['id']} opened: {cause}\n{message}{who}")


async def resolve_quiet(db: Connection, now: datetime, quiet: timedelta) -> None:
    for row in await db.fetch(
        """
        UPDATE claw_incidents SET resolved_at = $1 WHERE resolved_at IS NULL AND last_alert_at <= $2
        RETURNING id, cause
        """,
        now,
        now - quiet,
    ):
        await outbox.tell_ops(db, f"Incident {row['id']} resolved: {row['cause']}")


async def latest(db: Connection, *, resolved_too: bool, limit: int, before: int | None) -> list[Incident]:
    rows = await db.fetch(
        """
        SELECT *, ARRAY (SELECT customer_id FROM claw_incident_customers WHERE incident_id = id) AS customer_ids
        FROM claw_incidents WHERE ($1 OR resolved_at IS NULL) AND coalesce(id < $3, true) ORDER BY id DESC LIMIT $2
        """,
        *(resolved_too, limit, before),
    )
    return [Incident.model_validate(dict(row)) for row in rows]
