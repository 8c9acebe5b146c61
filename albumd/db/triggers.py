"""Triggers that maintain derived data for every writer. Like the views, they are recreated on each upgrade."""

from albumd.db.queries.donors import build_pictures_by_name_sql, build_pictures_by_time_sql
from albumd.db.queries.embeddings import ENQUEUE_EMBEDDINGS_SQL, IS_EMBEDDING_ENABLED_SQL

_CLASSIFICATION_COLUMNS = ("closed_threshold", "min_wink_closed_score", "max_wink_open_score", "blink_penalty")
_EVENT_ROWS = (("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD"))

TriggerDefinitions = dict[str, tuple[str, str]]
"""Maps a trigger's name to its event and its statements."""


def build_trigger_statements() -> list[str]:
    """Return the CREATE TRIGGER statement of every trigger."""
    triggers = (
        _build_count_triggers() | _build_tag_triggers() | _build_catalogue_triggers() | _build_fix_state_triggers()
    ) | _build_retake_triggers()
    triggers |= _build_embedding_triggers()
    return [f"CREATE TRIGGER {name} AFTER {event} BEGIN {action}; END" for name, (event, action) in triggers.items()]


def _build_count_triggers() -> TriggerDefinitions:
    """Return the triggers that keep `picture_counts` equal to the view `computed_picture_counts`."""

    def build_recount(condition: str) -> str:
        # In a trigger, the firing statement's conflict clause would override REPLACE.
        insert_sql = f"INSERT INTO picture_counts SELECT * FROM computed_picture_counts WHERE {condition}"
        return f"DELETE FROM picture_counts WHERE {condition}; {insert_sql}"

    change_condition = " OR ".join(f"OLD.{name} != NEW.{name}" for name in _CLASSIFICATION_COLUMNS)
    return {
        "recount_on_thresholds": (f"UPDATE ON thresholds WHEN {change_condition}", build_recount("1")),
        "recount_on_video_verdict": (
            "UPDATE OF video_verdict ON detected_faces",
            build_recount("picture_id = NEW.picture_id"),
        ),
        "recount_on_analysis": ("UPDATE OF analysed_at ON pictures", build_recount("picture_id = NEW.id")),
        **{
            f"recount_{table}_{event}": (f"{event} ON {table}", build_recount(f"picture_id = {row}.picture_id"))
            for table in ("decisions", "eye_baselines")
            for event, row in _EVENT_ROWS
        },
    }


def _build_tag_triggers() -> TriggerDefinitions:
    """Return the triggers that update `files.taken_at`, and enqueue files whose date or names may have changed."""
    content_date_sql = "(SELECT contents.taken_at FROM contents WHERE contents.id = content_id)"
    set_date_sql = f"""UPDATE files SET taken_at = coalesce(sidecar_taken_at, {content_date_sql}, name_taken_at),
        date_source = CASE WHEN sidecar_taken_at IS NOT NULL THEN 'sidecar'
            WHEN {content_date_sql} IS NOT NULL THEN 'embedded' WHEN name_taken_at IS NOT NULL THEN 'file_name' END
        WHERE"""
    enqueue_sql = """UPDATE files SET tag_request_count = coalesce(tag_request_count, 0) + 1 WHERE (
        EXISTS (SELECT 1 FROM companions WHERE file_id = files.id)
        OR EXISTS (SELECT 1 FROM face_names WHERE file_id = files.id)
        OR EXISTS (SELECT 1 FROM immich_faces WHERE immich_faces.picture_id = files.picture_id)
        OR EXISTS (SELECT 1 FROM videos WHERE directory_id = files.directory_id)
            AND (SELECT live_identifier IS NOT NULL FROM contents WHERE contents.id = content_id)
        OR (SELECT regions IS NOT NULL OR orientation IS NULL OR has_video FROM contents WHERE contents.id = content_id)
    ) AND"""
    return {
        "set_date_on_file_insert": ("INSERT ON files WHEN NEW.content_id IS NOT NULL", f"{set_date_sql} id = NEW.id"),
        "set_date_on_file_update": (
            "UPDATE OF content_id, sidecar_taken_at, name_taken_at ON files",
            f"{set_date_sql} id = NEW.id",
        ),
        "set_date_on_content_update": ("UPDATE OF taken_at ON contents", f"{set_date_sql} content_id = NEW.id"),
        "enqueue_tags_on_file_update": (
            "UPDATE OF content_id ON files WHEN NEW.content_id IS NOT NULL",
            f"{enqueue_sql} id = NEW.id",
        ),
        "enqueue_tags_on_analysis": ("UPDATE OF analysed_at ON pictures", f"{enqueue_sql} picture_id = NEW.id"),
    }


def _build_catalogue_triggers() -> TriggerDefinitions:
    """Return the triggers that queue catalogue entries, remove obsolete ones and mark the years of stale events."""

    def build_year_sql(dates_sql: str) -> str:
        return f"""INSERT INTO stale_event_years SELECT DISTINCT CAST(substr(date, 1, 4) AS INTEGER) AS year
            FROM ({dates_sql}) WHERE date IS NOT NULL AND year NOT IN stale_event_years"""

    enqueue_sql = """UPDATE files SET catalogue_request_count = coalesce(catalogue_request_count, 0) + 1
        WHERE id = NEW.id AND content_id IS NOT NULL"""
    entry_year_sql = build_year_sql("SELECT taken_at AS date FROM files WHERE id = NEW.file_id")
    return {
        "enqueue_entry_on_file_insert": ("INSERT ON files WHEN NEW.content_id IS NOT NULL", enqueue_sql),
        "enqueue_entry_on_file_update": (
            """UPDATE OF id, content_id, tag_request_count ON files
            WHEN (OLD.id, OLD.content_id, OLD.tag_request_count)
                IS NOT (NEW.id, NEW.content_id, NEW.tag_request_count)""",
            enqueue_sql,
        ),
        "delete_entry_on_content_loss": (
            "UPDATE OF content_id ON files WHEN NEW.content_id IS NULL AND OLD.content_id IS NOT NULL",
            f"""DELETE FROM catalogue_entries WHERE file_id = NEW.id; {build_year_sql("SELECT OLD.taken_at AS date")};
            UPDATE files SET catalogue_request_count = NULL WHERE id = NEW.id""",
        ),
        "delete_document_on_entry_delete": (
            "DELETE ON catalogue_entries",
            "DELETE FROM search_index WHERE rowid = OLD.file_id",
        ),
        "move_document_on_entry_update": (
            "UPDATE OF file_id ON catalogue_entries",
            "UPDATE search_index SET rowid = NEW.file_id WHERE rowid = OLD.file_id",
        ),
        "mark_events_on_entry_insert": ("INSERT ON catalogue_entries", entry_year_sql),
        "mark_events_on_entry_update": (
            """UPDATE OF latitude, longitude, city, country ON catalogue_entries
            WHEN (OLD.latitude, OLD.longitude, OLD.city, OLD.country)
                IS NOT (NEW.latitude, NEW.longitude, NEW.city, NEW.country)""",
            entry_year_sql,
        ),
        "mark_events_on_date_change": (
            "UPDATE OF taken_at ON files WHEN OLD.taken_at IS NOT NEW.taken_at",
            f"""{build_year_sql("SELECT OLD.taken_at AS date UNION ALL SELECT NEW.taken_at")};
            UPDATE catalogue_entries SET event_id = NULL WHERE file_id = NEW.id""",
        ),
        "mark_events_on_file_delete": ("DELETE ON files", build_year_sql("SELECT OLD.taken_at AS date")),
    }


def _build_retake_triggers() -> TriggerDefinitions:
    """Return the triggers that drop obsolete retake checks, and queue the bursts whose keepers may have changed."""

    def build_enqueue_sql(file_condition: str, state_condition: str = "IS NOT 'pending'") -> str:
        return f"""UPDATE burst_summaries SET check_state = 'pending' WHERE check_state {state_condition} AND id IN (
            SELECT burst_id FROM files CROSS JOIN pictures ON pictures.id = picture_id WHERE {file_condition})"""

    def build_rank_by_path_sql(paths_sql: str) -> str:
        return f"""INSERT INTO stale_fix_states (picture_id) SELECT picture_id
            FROM files CROSS JOIN pictures ON pictures.id = picture_id WHERE path_bytes IN ({paths_sql}) AND burst_id"""

    rank_sql = """INSERT INTO stale_fix_states (picture_id) SELECT picture_id
        FROM files CROSS JOIN pictures ON pictures.id = picture_id WHERE files.id = NEW.file_id AND burst_id"""
    return {
        "delete_checks_on_analysis": (
            "UPDATE OF analysed_at ON pictures",
            "DELETE FROM retake_checks WHERE picture_id = NEW.id OR keeper_id = NEW.id",
        ),
        "rank_on_entry_insert": (
            "INSERT ON catalogue_entries WHEN coalesce(NEW.rating, NEW.software) NOTNULL",
            rank_sql,
        ),
        "rank_on_entry_update": (
            "UPDATE ON catalogue_entries WHEN (OLD.rating, OLD.software) IS NOT (NEW.rating, NEW.software)",
            rank_sql,
        ),
        # A best take or an edited copy makes its shot a keeper. Ranking takes time linear in the size of the burst, so
        # the insertion or update of any other copy must not trigger it.
        "rank_on_copy_insert": (
            "INSERT ON copies WHEN NEW.state = 'edited'",
            build_rank_by_path_sql("NEW.original_path"),
        ),
        "rank_on_copy_update": (
            """UPDATE OF state, original_path ON copies WHEN 'edited' IN (OLD.state, NEW.state)
                OR EXISTS (SELECT 1 FROM copy_corrections WHERE copy_id = NEW.id AND kind = 'face')""",
            build_rank_by_path_sql("OLD.original_path, NEW.original_path"),
        ),
        # This has no condition, because the cascade has already deleted the copy's corrections.
        "rank_on_copy_delete": ("DELETE ON copies", build_rank_by_path_sql("OLD.original_path")),
        "rank_on_best_take": (
            "INSERT ON copy_corrections WHEN NEW.kind = 'face'",
            build_rank_by_path_sql("SELECT original_path FROM copies WHERE copies.id = NEW.copy_id"),
        ),
        "enqueue_burst_on_file_update": (
            "UPDATE OF catalogue_request_count, path, ctime_ns ON files",
            build_enqueue_sql("files.id = NEW.id"),
        ),
        **{
            f"enqueue_burst_on_companion_{event}": (
                f"{event} ON companions",
                build_enqueue_sql(f"files.id = {row}.file_id"),
            )
            for event, row in _EVENT_ROWS
        },
        "enqueue_bursts_on_reconnection": (
            "UPDATE OF offline_reason ON directories WHEN OLD.offline_reason NOTNULL AND NEW.offline_reason ISNULL",
            build_enqueue_sql("directory_id = NEW.id", "= 'deferred'"),
        ),
    }


def _build_embedding_triggers() -> TriggerDefinitions:
    """Return the triggers that maintain `embedding_queue`, and keep one embedding per shot."""

    def build_requeue(picture_ids: str) -> str:
        return f"""DELETE FROM embedding_queue WHERE picture_id IN ({picture_ids});
            {ENQUEUE_EMBEDDINGS_SQL} AND id IN ({picture_ids})"""

    condition = f"WHEN {IS_EMBEDDING_ENABLED_SQL}"
    return {
        "requeue_embedding_on_file_insert": (f"INSERT ON files {condition}", build_requeue("NEW.picture_id")),
        "requeue_embedding_on_file_delete": (f"DELETE ON files {condition}", build_requeue("OLD.picture_id")),
        "requeue_embedding_on_file_update": (
            f"UPDATE OF picture_id ON files {condition}",
            build_requeue("OLD.picture_id, NEW.picture_id"),
        ),
        "requeue_embedding_on_version_change": (
            f"UPDATE OF is_main_version ON pictures {condition} AND OLD.is_main_version != NEW.is_main_version",
            f"DELETE FROM embeddings WHERE picture_id = NEW.id; {build_requeue('NEW.id')}",
        ),
    }


def _build_fix_state_triggers() -> TriggerDefinitions:
    """Return the triggers that mark a file's `fix_status` as stale, for `copies.status` to recompute before commit."""

    def build_stale_sql(column: str, source: str) -> str:
        return f"INSERT INTO stale_fix_states ({column}) SELECT {source}"

    def build_originals_sql(*rows: str) -> str:
        paths = ", ".join(f"{row}.original_path" for row in rows)
        return build_stale_sql("file_id", f"id FROM files WHERE path_bytes IN ({paths})")

    def build_attempts_sql(picture_ids_sql: str) -> str:
        return build_stale_sql("picture_id", f"picture_id FROM fix_attempts WHERE picture_id IN ({picture_ids_sql})")

    attempts_condition = "WHEN EXISTS (SELECT 1 FROM fix_attempts)"
    file_sql = "INSERT INTO stale_fix_states (file_id, burst_picture_id) VALUES (NEW.id, NEW.picture_id)"
    twin_sql = build_stale_sql("file_id", "id FROM files WHERE path_bytes = OLD.jpeg_twin_path")
    copy_sql = build_stale_sql(
        "file_id", "files.id FROM copies JOIN files ON path_bytes = original_path WHERE copies.id = NEW.copy_id"
    )
    reset_sql = (
        "UPDATE files SET is_sync_pending = 1 WHERE id = NEW.id; DELETE FROM fix_failures WHERE file_id = NEW.id"
    )
    findings_sql = "picture_id FROM picture_counts WHERE closed_count > 0 OR red_count > 0"
    return {
        "invalidate_on_file_insert": ("INSERT ON files", file_sql),
        "invalidate_on_file_update": ("UPDATE OF id, status, picture_id, jpeg_twin_path ON files", file_sql),
        "reset_on_picture_change": (
            "UPDATE OF picture_id ON files WHEN OLD.picture_id IS NOT NEW.picture_id",
            reset_sql,
        ),
        "invalidate_on_file_delete": (
            "DELETE ON files",
            f"{build_stale_sql('burst_picture_id', 'OLD.picture_id')}; {twin_sql}",
        ),
        "invalidate_on_recount": ("INSERT ON picture_counts", build_stale_sql("picture_id", "NEW.picture_id")),
        "invalidate_on_regroup": ("UPDATE OF burst_id ON pictures", build_stale_sql("picture_id", "NEW.id")),
        "invalidate_on_choice": (
            """UPDATE ON pictures WHEN (OLD.choice, OLD.is_best_corrected, OLD.keeper_id)
                IS NOT (NEW.choice, NEW.is_best_corrected, NEW.keeper_id)""",
            # The fix state of a retake also depends on whether its keeper is picked.
            build_stale_sql(
                "picture_id", "id FROM pictures WHERE id = NEW.id OR burst_id = NEW.burst_id AND keeper_id = NEW.id"
            ),
        ),
        "invalidate_on_video_check": ("UPDATE OF error ON companions", build_stale_sql("file_id", "NEW.file_id")),
        "invalidate_on_video_delete": (
            "DELETE ON companions WHEN OLD.kind = 'video'",
            build_stale_sql("file_id", "OLD.file_id"),
        ),
        "invalidate_on_embedded_video": (
            "UPDATE OF has_video ON contents WHEN NEW.has_video",
            build_stale_sql("picture_id", "NEW.picture_id"),
        ),
        "invalidate_on_donor_date": (
            f"UPDATE OF taken_at ON files {attempts_condition}",
            build_attempts_sql(build_pictures_by_time_sql("NEW.taken_at")),
        ),
        **{
            f"invalidate_on_donor_name_{event}": (
                f"{event} ON face_names {attempts_condition}",
                build_attempts_sql(build_pictures_by_name_sql(f"{row}.name", f"{row}.file_id")),
            )
            for event, row in _EVENT_ROWS
        },
        "invalidate_on_thresholds": ("UPDATE ON thresholds", build_stale_sql("picture_id", findings_sql)),
        "invalidate_on_copy_insert": ("INSERT ON copies", build_originals_sql("NEW")),
        "invalidate_on_copy_update": ("UPDATE ON copies", build_originals_sql("OLD", "NEW")),
        "invalidate_on_copy_delete": ("DELETE ON copies", build_originals_sql("OLD")),
        "invalidate_on_correction_update": ("UPDATE ON copy_corrections", copy_sql),
        **{
            f"{table}_{event}": (f"{event} ON {table}", build_stale_sql(column, f"{row}.{column}"))
            for table, column in (("fix_attempts", "picture_id"), ("fix_failures", "file_id"))
            for event, row in _EVENT_ROWS
        },
    }
