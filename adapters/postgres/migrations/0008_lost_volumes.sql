-- depends: 0007_runs_and_backups

-- Set while the snapshot is of a volume that was lost and has not been restored.
ALTER TABLE claw_snapshots ADD volume_lost_at timestamptz;
