-- The tables shared with the dashboard and the token proxy. Where they exist already, they are kept.

DO $$
DECLARE
    wanted record;
    label text;
BEGIN
    FOR wanted IN SELECT * FROM (VALUES
        ('tier', '{starter,pro,team}'::text[]),
        ('box_status', '{pending,provisioning,active,updating,suspended,unhealthy,destroying,destroyed}'),
        ('subscription_status', '{trialing,active,past_due,suspended,cancelled}'),
        ('job_status', '{queued,running,complete,failed}'),
        ('job_type', '{provision,update,destroy,suspend,reactivate,resize,health_check,update_connections,restart,rotate_token,repair,unknown}')
    ) AS enums (name, labels) LOOP
        IF to_regtype(wanted.name) IS NULL THEN
            EXECUTE 'CREATE TYPE ' || wanted.name || ' AS ENUM ('
                || (SELECT string_agg(quote_literal(l), ', ') FROM unnest(wanted.labels) l) || ')';
        END IF;
        FOREACH label IN ARRAY wanted.labels LOOP
            EXECUTE 'ALTER TYPE ' || wanted.name || ' ADD VALUE IF NOT EXISTS ' || quote_literal(label);
        END LOOP;
    END LOOP;
END $$;

CREATE TABLE IF NOT EXISTS customers (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    email text NOT NULL UNIQUE,
    stripe_customer_id text UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz
);

CREATE TABLE IF NOT EXISTS subscriptions (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers,
    stripe_subscription_id text UNIQUE,
    stripe_price_id text,
    tier tier NOT NULL,
    status subscription_status NOT NULL DEFAULT 'active',
    tokens_limit bigint NOT NULL,
    current_period_start timestamptz,
    current_period_end timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS boxes (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers,
    subscription_id uuid REFERENCES subscriptions,
    k8s_namespace text NOT NULL,
    telegram_user_ids bigint[] NOT NULL DEFAULT '{}',
    language text NOT NULL DEFAULT 'en',
    model text NOT NULL DEFAULT 'kimi-coding/k2p5',
    thinking_level text NOT NULL DEFAULT 'medium',
    status box_status NOT NULL DEFAULT 'pending',
    health_failures int NOT NULL DEFAULT 0,
    last_seen timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    activated_at timestamptz,
    last_updated timestamptz,
    destroyed_at timestamptz
);

CREATE TABLE IF NOT EXISTS proxy_tokens (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers,
    box_id uuid NOT NULL REFERENCES boxes,
    token_hash text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

CREATE TABLE IF NOT EXISTS usage_monthly (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers,
    period_start timestamptz NOT NULL,
    period_end timestamptz NOT NULL,
    tokens_used bigint NOT NULL DEFAULT 0,
    tokens_limit bigint NOT NULL,
    reset_at timestamptz,
    UNIQUE (customer_id, period_start)
);

CREATE TABLE IF NOT EXISTS usage_events (
    id bigserial PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers,
    box_id uuid NOT NULL REFERENCES boxes,
    timestamp timestamptz NOT NULL DEFAULT now(),
    model text NOT NULL,
    prompt_tokens int NOT NULL,
    completion_tokens int NOT NULL,
    total_tokens int GENERATED ALWAYS AS (prompt_tokens + completion_tokens) STORED,
    request_id text
);

CREATE TABLE IF NOT EXISTS operator_jobs (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers,
    box_id uuid REFERENCES boxes,
    job_type job_type NOT NULL,
    status job_status NOT NULL DEFAULT 'queued',
    payload jsonb NOT NULL DEFAULT '{}',
    error_log text,
    started_at timestamptz,
    completed_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- A new box takes the namespace of a destroyed one, which an existing database forbids.
DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT i.indexrelid::regclass AS index, c.conname
        FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        LEFT JOIN pg_constraint c ON c.conindid = i.indexrelid AND c.contype = 'u'
        WHERE i.indrelid = 'boxes'::regclass AND i.indisunique AND i.indnatts = 1 AND a.attname = 'k8s_namespace'
    LOOP
        EXECUTE coalesce('ALTER TABLE boxes DROP CONSTRAINT ' || quote_ident(old.conname), 'DROP INDEX ' || old.index);
    END LOOP;
END $$;

-- A box exists before anyone has paid for it, and one provisioned by hand has no Stripe price.
ALTER TABLE boxes ALTER subscription_id DROP NOT NULL;
ALTER TABLE subscriptions ALTER stripe_price_id DROP NOT NULL;
