"""The rows by which the token proxy decides whether to serve a customer."""

from adapters.postgres.database import Connection
from domain.box import Box, Goal

_STATUS = {Goal.RUNNING: "active", Goal.STOPPED: "suspended", Goal.GONE: "cancelled"}


async def follow(db: Connection, box: Box, tokens_limit: int) -> None:
    """Bring the box's subscription, and the usage period that covers now, in line with the box."""
    await db.execute(
        """
        WITH made AS (
            INSERT INTO subscriptions (customer_id, tier, status, tokens_limit,
                current_period_start, current_period_end)
            SELECT customer_id, $2, $3, $4, now(), now() + interval '1 month' FROM boxes
            WHERE id = $1 AND subscription_id IS NULL
            RETURNING id
        ), linked AS (
            UPDATE boxes SET subscription_id = made.id FROM made WHERE boxes.id = $1
        )
        UPDATE subscriptions SET tier = $2, status = $3, updated_at = now(),
            tokens_limit = CASE WHEN tier = $2 THEN tokens_limit ELSE $4 END
        WHERE id = (SELECT subscription_id FROM boxes WHERE id = $1) AND (tier, status) <> ($2, $3)
        """,
        *(box.id, box.spec.tier, _STATUS[box.goal], tokens_limit),
    )
    if box.goal is not Goal.GONE:
        await db.execute(
            """
            INSERT INTO usage_monthly (customer_id, period_start, period_end, tokens_used, tokens_limit)
            SELECT s.customer_id, coalesce(u.period_start, now()), now() + interval '1 month', 0, s.tokens_limit
            FROM boxes b JOIN subscriptions s ON s.id = b.subscription_id
            LEFT JOIN usage_monthly u
                ON u.customer_id = s.customer_id AND u.period_start <= now() AND now() < u.period_end
            WHERE b.id = $1 AND u.tokens_limit IS DISTINCT FROM s.tokens_limit
            ON CONFLICT (customer_id, period_start) DO UPDATE SET tokens_limit = excluded.tokens_limit
            """,
            box.id,
        )
