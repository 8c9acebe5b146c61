"""Rename internal tables and columns, their indexes, and the keys that snapshots copy from `copies`."""

import json

from alembic import op

revision = "0013"
down_revision = "0012"

TABLES = {
    "departures": "tombstones",
    "fix_tries": "fix_attempts",
    "folders": "watch_roots",
    "found_faces": "detected_faces",
    "found_pupils": "detected_pupils",
    "notes": "app_state",
    "stale_states": "stale_fix_states",
    "tallies": "picture_counts",
    "usual_eyes": "eye_baselines",
}
# Keyed by the table's new name.
COLUMNS = {
    "burst_faces": {"person": "person_id"},
    "burst_links": {"same_frame": "is_same_shot"},
    "companions": {"problem": "error"},
    "copies": {"size": "size_bytes", "on_trial": "is_unverified", "misplaced": "is_move_pending"},
    "copy_corrections": {"overruled": "is_overruled"},
    "detected_faces": {"in_video": "video_verdict"},
    "eye_baselines": {"usual_closed_score": "baseline_closed_score", "usual_lid_gap": "baseline_lid_gap"},
    "files": {
        "urgency": "priority",
        "backlog": "is_backlog",
        "retry": "is_retryable",
        "needs_sync": "is_sync_pending",
        "tags_due": "tag_request_count",
        "jpeg_twin": "jpeg_twin_path",
    },
    "fix_failures": {"blocked_by": "conflicting_path"},
    "fix_states": {"due": "min_request_level"},
    "pictures": {"analyser": "analysis_version", "is_compared": "is_reference_version"},
    "snapshots": {"made_at": "created_at", "before": "decisions_before", "after": "decisions_after"},
    "stale_fix_states": {"near_id": "burst_picture_id"},
    "thresholds": {
        "closed": "closed_threshold",
        "wink_shut": "min_wink_closed_score",
        "wink_open": "max_wink_open_score",
        "blurry_below": "min_sharpness",
        "fix_red_eye": "is_red_eye_enabled",
        "fix_closed_eyes": "closed_eyes_mode",
    },
    "tombstones": {"backlog": "is_backlog", "left_at": "removed_at"},
    "watch_roots": {"remembered": "is_persistent"},
}


def upgrade() -> None:
    """Apply `TABLES` and `COLUMNS`."""
    for old_name, new_name in TABLES.items():
        op.execute(f"ALTER TABLE {old_name} RENAME TO {new_name}")
    for table, columns in COLUMNS.items():
        for old_name, new_name in columns.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old_name}" TO {new_name}')
    _rename_indexes()
    _rename_snapshot_keys()


def _rename_indexes() -> None:
    old_tables = {new_name: old_name for old_name, new_name in TABLES.items()}
    query = "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'index' AND name GLOB 'ix_*'"
    for name, table, sql in op.get_bind().exec_driver_sql(query).all():
        suffix = name.removeprefix(f"ix_{old_tables.get(table, table)}_")
        new_name = f"ix_{table}_{COLUMNS.get(table, {}).get(suffix, suffix)}"
        if suffix != name and new_name != name:
            op.drop_index(name)
            op.get_bind().exec_driver_sql(sql.replace(name, new_name, 1))


def _rename_snapshot_keys() -> None:
    connection = op.get_bind()
    for token, text in connection.exec_driver_sql("SELECT token, copies FROM snapshots").all():
        entries = json.loads(text)
        for entry in entries:
            if entry["copy"]:
                entry["copy"] = {COLUMNS["copies"].get(key, key): value for key, value in entry["copy"].items()}
        connection.exec_driver_sql("UPDATE snapshots SET copies = ? WHERE token = ?", (json.dumps(entries), token))
