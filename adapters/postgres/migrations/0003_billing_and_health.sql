-- depends: 0002_lifecycle

-- `status` says whether the token proxy should serve the customer, so Stripe's own goes here.
ALTER TABLE subscriptions ADD stripe_status text;

ALTER TABLE boxes ADD told text, ADD last_sweep text;

-- A review is due while `hints` is ahead of `reviewed`, or once `due_at` has passed.
CREATE TABLE claw_billing (
    customer_id uuid PRIMARY KEY REFERENCES customers ON DELETE CASCADE,
    funding jsonb NOT NULL DEFAULT '{}',
    hints bigint NOT NULL DEFAULT 0,
    reviewed bigint NOT NULL DEFAULT 0,
    due_at timestamptz,
    failures int NOT NULL DEFAULT 0
);

-- Each checkout may make a new Stripe customer, and one Stripe customer may pay for several of ours.
CREATE TABLE claw_stripe_links (
    subscription_id text PRIMARY KEY,
    stripe_customer_id text NOT NULL,
    customer_id uuid NOT NULL REFERENCES customers ON DELETE CASCADE
);
CREATE INDEX ON claw_stripe_links (customer_id);
CREATE INDEX ON claw_stripe_links (stripe_customer_id);

-- Written in the transaction that makes the news true, and deleted once it is sent.
CREATE TABLE claw_outbox (
    position bigserial PRIMARY KEY,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    channel text NOT NULL,
    customer_id uuid REFERENCES customers ON DELETE CASCADE,
    content jsonb NOT NULL
);

CREATE TABLE claw_incidents (
    id bigserial PRIMARY KEY,
    cause text NOT NULL,
    message text NOT NULL,
    opened_at timestamptz NOT NULL,
    last_alert_at timestamptz NOT NULL,
    resolved_at timestamptz
);
CREATE UNIQUE INDEX ON claw_incidents (cause) WHERE resolved_at IS NULL;

CREATE TABLE claw_incident_customers (
    incident_id bigint REFERENCES claw_incidents ON DELETE CASCADE,
    customer_id uuid,
    PRIMARY KEY (incident_id, customer_id)
);
