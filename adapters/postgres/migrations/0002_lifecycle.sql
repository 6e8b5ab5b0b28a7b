-- depends: 0001_platform

-- Every encrypted value. A proxy token is filed under the id that the proxy gave it.
CREATE TABLE claw_secrets (
    id uuid PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE,
    ciphertext bytea NOT NULL
);
CREATE INDEX ON claw_secrets (customer_id);

-- A Telegram bot can serve one agent only.
CREATE TABLE claw_bots (
    bot_id bigint PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE
);
CREATE INDEX ON claw_bots (customer_id);

CREATE TABLE claw_revisions (
    id bigserial PRIMARY KEY,
    box_id uuid NOT NULL REFERENCES boxes ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    spec jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON claw_revisions (box_id);

CREATE SEQUENCE claw_order;

-- `revision_id` is null for a box that this product has never written.
ALTER TABLE boxes
    ADD revision_id bigint,
    ADD holds text[] NOT NULL DEFAULT '{}',
    ADD proxy_token_id uuid,
    ADD settled boolean NOT NULL DEFAULT true,
    ADD problem text,
    ADD version bigint NOT NULL DEFAULT 0,
    ADD purged_at timestamptz;
CREATE UNIQUE INDEX claw_live_namespace ON boxes (k8s_namespace) WHERE status NOT IN ('destroying', 'destroyed');
CREATE INDEX claw_boxes_customer ON boxes (customer_id);

ALTER TABLE operator_jobs ADD command_id text, ADD actor text, ADD note text;
CREATE UNIQUE INDEX claw_jobs_command ON operator_jobs (customer_id, command_id);
CREATE INDEX claw_jobs_customer ON operator_jobs (customer_id, created_at);

-- The unfinished jobs. `position` is null until the command's signal has reached the workflow.
CREATE TABLE claw_commands (
    job_id uuid PRIMARY KEY REFERENCES operator_jobs ON DELETE CASCADE,
    customer_id uuid NOT NULL,
    content jsonb NOT NULL,
    staged bigint NOT NULL DEFAULT nextval('claw_order'),
    position bigint,
    touched_at timestamptz NOT NULL DEFAULT now(),
    -- The revision to return to if the job fails.
    revision_before bigint,
    -- Set while a failed change is being undone.
    failure text,
    progress text
);
CREATE INDEX ON claw_commands (customer_id, position);

-- How many signals of each chain of workflow runs have been recorded.
CREATE TABLE claw_chains (
    chain text PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE,
    run_id text NOT NULL,
    signals bigint NOT NULL
);
CREATE INDEX ON claw_chains (customer_id);

-- Runs that were ended from outside, and whose histories have been searched for unrecorded signals.
CREATE TABLE claw_salvaged_runs (run_id text PRIMARY KEY);

CREATE INDEX claw_customers_email ON customers (lower(email));
CREATE INDEX claw_live_tokens ON proxy_tokens (customer_id) WHERE revoked_at IS NULL;
CREATE INDEX claw_subscriptions_customer ON subscriptions (customer_id);
CREATE INDEX claw_usage_box ON usage_events (box_id);
