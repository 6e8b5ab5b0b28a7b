-- depends: 0006_web

ALTER TYPE job_type ADD VALUE IF NOT EXISTS 'restore';
ALTER TYPE job_type ADD VALUE IF NOT EXISTS 'move';
ALTER TABLE boxes ADD agenda jsonb NOT NULL DEFAULT '{}', ADD room jsonb NOT NULL DEFAULT '[]';

-- `synced` is false while Temporal's Schedule has yet to be made, or once `deleted`, removed.
CREATE TABLE claw_schedules (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE,
    content jsonb NOT NULL,
    last_skip text,
    deleted boolean NOT NULL DEFAULT false,
    synced boolean NOT NULL DEFAULT true
);
CREATE UNIQUE INDEX claw_schedule_names ON claw_schedules (customer_id, (content ->> 'name')) WHERE NOT deleted;
CREATE INDEX ON claw_schedules (id) WHERE NOT synced;

-- A run is open until it is `cleaned`, which is after its result is here.
CREATE TABLE claw_runs (
    id uuid PRIMARY KEY,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE,
    box_id uuid NOT NULL,
    key text,
    schedule_id uuid,
    actor text NOT NULL,
    recipe jsonb NOT NULL,
    prompt text NOT NULL,
    profile_digest text NOT NULL,
    payload_digest text NOT NULL,
    state text NOT NULL DEFAULT 'Queued',
    target text,
    room jsonb,
    cancelled boolean NOT NULL DEFAULT false,
    receipt_at timestamptz,
    job_digest text,
    job_uid text,
    summary text,
    output text,
    -- Its pod may have stopped halfway through changing the volume.
    unclean boolean NOT NULL DEFAULT false,
    cleaned boolean NOT NULL DEFAULT false,
    position bigserial,
    created_at timestamptz NOT NULL,
    started_at timestamptz,
    ended_at timestamptz,
    UNIQUE (customer_id, key)
);
CREATE INDEX ON claw_runs (customer_id, position);
CREATE INDEX ON claw_runs (customer_id) WHERE NOT cleaned;
CREATE INDEX ON claw_runs (ended_at);

-- Its password is the row of `claw_secrets` with the same id.
CREATE TABLE claw_repositories (
    id uuid PRIMARY KEY,
    box_id uuid NOT NULL REFERENCES boxes,
    store text NOT NULL,
    region text NOT NULL,
    UNIQUE (box_id, store)
);

-- With no repository, it is a copy on the box's own volume.
CREATE TABLE claw_snapshots (
    name text NOT NULL,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE,
    box_id uuid NOT NULL,
    repository_id uuid REFERENCES claw_repositories ON DELETE CASCADE,
    reason text NOT NULL,
    release text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (customer_id, name)
);
