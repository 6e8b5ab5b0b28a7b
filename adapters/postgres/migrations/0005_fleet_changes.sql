-- depends: 0004_fast_start

ALTER TYPE job_type ADD VALUE IF NOT EXISTS 'upgrade';
ALTER TYPE job_type ADD VALUE IF NOT EXISTS 'adopt';
ALTER TABLE operator_jobs ADD digest text, ADD catalog_version int;
ALTER TABLE boxes ADD adopted text;

CREATE TABLE claw_catalogs (
    version int PRIMARY KEY,
    digest text NOT NULL,
    document jsonb NOT NULL,
    actor text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- The digest of the workers' catalog file when it was last applied. At most one row.
CREATE TABLE claw_catalog_file (digest text NOT NULL);

-- Every release ever published, so that a name cannot be given a second meaning.
CREATE TABLE claw_releases (name text PRIMARY KEY, content jsonb NOT NULL, version int NOT NULL);

CREATE TABLE claw_pauses (
    id bigserial PRIMARY KEY,
    customer_id uuid REFERENCES customers ON DELETE CASCADE,
    target text,
    reason text NOT NULL,
    actor text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    until timestamptz
);
CREATE VIEW claw_active_pauses AS SELECT * FROM claw_pauses WHERE until IS NULL OR until > now();

-- Customers whose work waits for a pause to end.
CREATE TABLE claw_parked (
    customer_id uuid PRIMARY KEY REFERENCES customers ON DELETE CASCADE,
    pause_id bigint NOT NULL,
    woken_at timestamptz
);

CREATE TABLE claw_pins (customer_id uuid PRIMARY KEY REFERENCES customers ON DELETE CASCADE, actor text NOT NULL);

CREATE TABLE claw_rollouts (
    id bigserial PRIMARY KEY,
    policy jsonb NOT NULL,
    state text NOT NULL DEFAULT 'running',
    reason text,
    active boolean NOT NULL DEFAULT true,
    wave int NOT NULL DEFAULT 0,
    wave_kind text,
    wave_size int NOT NULL DEFAULT 0,
    forgiven int NOT NULL DEFAULT 0,
    actor text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX claw_one_rollout ON claw_rollouts ((true)) WHERE state IN ('running', 'paused');

-- `state` goes from upgrading to soaking to done, or to returning and then failed.
CREATE TABLE claw_rollout_boxes (
    rollout_id bigint REFERENCES claw_rollouts ON DELETE CASCADE,
    box_id uuid REFERENCES boxes ON DELETE CASCADE,
    customer_id uuid NOT NULL,
    target text NOT NULL,
    wave int NOT NULL,
    from_release text NOT NULL,
    state text NOT NULL DEFAULT 'upgrading',
    job_id uuid NOT NULL,
    upgraded_at timestamptz,
    proven boolean NOT NULL DEFAULT false,
    problem text,
    PRIMARY KEY (rollout_id, box_id)
);
