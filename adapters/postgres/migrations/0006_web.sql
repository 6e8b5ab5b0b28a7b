-- depends: 0005_fleet_changes

CREATE INDEX claw_jobs_ended ON operator_jobs (completed_at);

CREATE TABLE claw_setup_mails (
    customer_id uuid PRIMARY KEY REFERENCES customers ON DELETE CASCADE,
    asked_at timestamptz NOT NULL
);

CREATE FUNCTION claw_box_event(box boxes) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'customer_id', box.customer_id, 'box_id', box.id, 'status', box.status, 'holds', box.holds,
        'version', box.version, 'tier', (SELECT spec -> 'tier' FROM claw_revisions WHERE id = box.revision_id)
    )
$$;

-- A trigger also sees the dashboard's own writes. An ended box is no news once the customer has another.
CREATE FUNCTION claw_announce_box() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status NOT IN ('destroying', 'destroyed') OR NOT EXISTS (
        SELECT FROM boxes WHERE customer_id = NEW.customer_id AND status NOT IN ('destroying', 'destroyed')
    ) THEN
        PERFORM pg_notify('claw_boxes', claw_box_event(NEW)::text);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER claw_box_made AFTER INSERT ON boxes FOR EACH ROW EXECUTE FUNCTION claw_announce_box();
CREATE TRIGGER claw_box_changed AFTER UPDATE OF status, holds, revision_id ON boxes FOR EACH ROW
WHEN (
    (OLD.status, OLD.holds, OLD.revision_id) IS DISTINCT FROM (NEW.status, NEW.holds, NEW.revision_id)
    AND NEW.purged_at IS NULL
)
EXECUTE FUNCTION claw_announce_box();
