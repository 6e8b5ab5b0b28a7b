"""The desired state of boxes."""

from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID, uuid4

from adapters.postgres.database import Connection
from domain.billing import Funding
from domain.box import AgentSettings, Box, BoxStatus, Goal, Spec, namespace_of
from domain.errors import Refused
from domain.work import RETENTION

# A customer's current box, as `b`, for a query that has the customer as `c`.
CURRENT_BOX = """
    LATERAL (
        SELECT * FROM boxes WHERE customer_id = c.id
        ORDER BY status IN ('destroying', 'destroyed'), status = 'pending', version DESC, created_at DESC LIMIT 1
    ) b
"""


@dataclass(frozen=True)
class State:
    box: Box
    # The columns as they stand, which the dashboard may have changed since the last revision.
    stored: AgentSettings
    revision_id: int | None = None
    # The customer's boxes that are being destroyed. A new box has to wait for their namespace.
    leaving: tuple[UUID, ...] = ()
    next_purge: datetime | None = None
    funding: Funding = field(default_factory=Funding)
    # Stripe has news that billing has not looked at.
    hinted: bool = False
    review_at: datetime | None = None
    boost_until: datetime | None = None

    @property
    def goal(self) -> Goal:
        return Goal.GONE if self.leaving else self.box.goal


async def lock(db: Connection, customer_id: UUID) -> None:
    """Makes the rest of the transaction the only writer of this customer's state."""
    if not await db.fetchval("SELECT true FROM customers WHERE id = $1 FOR NO KEY UPDATE", customer_id):
        raise Refused(f"no customer has the id {customer_id}")


async def load(db: Connection, customer_id: UUID) -> State:
    (row,) = await db.fetch(
        f"""
        SELECT b.*, r.spec, b.activated_at IS NOT NULL AS has_run, r.id IS NOT NULL AS managed,
            f.funding, f.hints > f.reviewed AS hinted, f.due_at,
            EXISTS (
                SELECT FROM claw_bots WHERE bot_id = (r.spec #>> '{{bot,id}}')::bigint AND customer_id <> c.id
            ) AS bot_taken,
            ARRAY (
                SELECT id FROM boxes WHERE customer_id = c.id AND status = 'destroying' AND version > 0
            ) AS leaving,
            (
                SELECT min(destroyed_at) + $2 FROM boxes
                WHERE customer_id = c.id AND status = 'destroyed' AND purged_at IS NULL
            ) AS next_purge
        FROM (SELECT $1::uuid AS id) c LEFT JOIN {CURRENT_BOX} ON true
        LEFT JOIN claw_revisions r ON r.id = b.revision_id LEFT JOIN claw_billing f ON f.customer_id = c.id
        """,
        customer_id,
        RETENTION,
    )
    stored = AgentSettings(**{name: row[name] for name in AgentSettings.model_fields if row[name] is not None})
    spec = Spec.model_validate(row["spec"]) if row["spec"] else Spec(settings=stored)
    spec = spec.but(bot=None) if row["bot_taken"] else spec
    return State(
        box=Box.model_validate({**row, "spec": spec}) if row["id"] else Box(id=uuid4(), customer_id=customer_id),
        stored=stored,
        revision_id=row["revision_id"],
        leaving=tuple(row["leaving"]),
        next_purge=row["next_purge"],
        funding=Funding.model_validate(row["funding"] or {}),
        hinted=bool(row["hinted"]),
        review_at=row["due_at"],
        boost_until=row["boost_until"],
    )


async def revision(db: Connection, revision_id: int) -> Spec:
    return Spec.model_validate(await db.fetchval("SELECT spec FROM claw_revisions WHERE id = $1", revision_id))


async def save(db: Connection, box: Box, before: State, columns: AgentSettings | None = None) -> None:
    """`columns` are written only where they differ from what was read, so a dashboard's write is not undone."""
    revision_id = before.revision_id
    if box.id != before.box.id or box.spec != before.box.spec or revision_id is None:
        revision_id = await db.fetchval(
            "INSERT INTO claw_revisions (box_id, spec) VALUES ($1, $2) RETURNING id", box.id, box.spec
        )
    columns = columns or before.stored
    changed = [name for name, value in columns if value != getattr(before.stored, name)]
    await db.execute(
        """
        INSERT INTO boxes AS b (id, customer_id, k8s_namespace, status, revision_id, holds, proxy_token_id,
            settled, problem, version, telegram_user_ids, model, thinking_level, language)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, nextval('claw_order'), $10, $11, $12, $13)
        ON CONFLICT (id) DO UPDATE SET
            (status, revision_id, holds, proxy_token_id, settled, problem, told, version)
                = ($4, $5, $6, $7, $8, $9, $15, excluded.version),
            telegram_user_ids = CASE WHEN 'telegram_user_ids' = ANY ($14) THEN $10 ELSE b.telegram_user_ids END,
            model = CASE WHEN 'model' = ANY ($14) THEN $11 ELSE b.model END,
            thinking_level = CASE WHEN 'thinking_level' = ANY ($14) THEN $12 ELSE b.thinking_level END,
            language = CASE WHEN 'language' = ANY ($14) THEN $13 ELSE b.language END,
            activated_at = coalesce(b.activated_at, CASE WHEN excluded.status = 'active' THEN now() END),
            last_seen = CASE WHEN excluded.status = 'active' THEN now() ELSE b.last_seen END,
            health_failures = CASE WHEN excluded.status IN ('active', 'suspended') THEN 0 ELSE b.health_failures END,
            last_updated = now()
        """,
        *(box.id, box.customer_id, namespace_of(box.customer_id), box.status, revision_id, sorted(box.holds)),
        *(box.proxy_token_id, box.settled, box.problem),
        *(columns.telegram_user_ids, columns.model, columns.thinking_level, columns.language, changed, box.told),
    )


async def mark_destroyed(db: Connection, box_ids: tuple[UUID, ...]) -> None:
    await db.execute(
        """
        UPDATE boxes SET status = $2, destroyed_at = now(), last_updated = now(), settled = true, problem = NULL
        WHERE id = ANY ($1) AND status = 'destroying'
        """,
        box_ids,
        BoxStatus.DESTROYED,
    )


async def purge(db: Connection, customer_id: UUID, now: datetime) -> None:
    """Forget the usage events and revisions of boxes whose retention has run out."""
    await db.execute(
        """
        WITH expired AS (
            UPDATE boxes SET purged_at = $2, revision_id = NULL
            WHERE customer_id = $1 AND status = 'destroyed' AND purged_at IS NULL
                AND destroyed_at + $3::interval <= $2
            RETURNING id
        ), revisions AS (
            DELETE FROM claw_revisions WHERE box_id IN (SELECT id FROM expired)
        )
        DELETE FROM usage_events WHERE box_id IN (SELECT id FROM expired)
        """,
        customer_id,
        now,
        RETENTION,
    )
