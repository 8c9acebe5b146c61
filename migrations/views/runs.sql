-- One row for each fix, scan and sync.
CREATE VIEW runs AS
SELECT id, kind, is_scheduled, started_at, finished_at, fixed_count, skipped_count, failed_count, note FROM run_log
