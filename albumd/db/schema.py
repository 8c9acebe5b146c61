"""Table definitions, in three groups with different lifetimes.

File rows mirror the disk. Analyses are keyed by hash, so they survive moves. Decisions are keyed by picture and
position, so they also survive tag edits and re-analysis. Classifications are computed in the views and are not stored
here.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
    true,
)

metadata = MetaData()


def _define_id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _define_picture_id(name: str = "picture_id", **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey("pictures.id", ondelete="CASCADE"), nullable=False, **options)


def _define_file_id(parent: str = "files.id") -> Column[int]:
    return Column("file_id", Integer, ForeignKey(parent, ondelete="CASCADE", onupdate="CASCADE"), primary_key=True)


def _define_floats(*names: str) -> list[Column[float]]:
    return [Column(name, Float, nullable=False) for name in names]


def _define_flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _define_fingerprint() -> list[Column[int]]:
    return [Column(name, Integer, nullable=False) for name in ("size", "mtime_ns", "ctime_ns")] + [
        Column("inode", Integer)
    ]


# File system state.

watch_roots = Table(
    "watch_roots",
    metadata,
    _define_id(),
    Column("path_bytes", LargeBinary, nullable=False, unique=True),
    _define_flag("is_persistent"),  # false if it is listed only in the config file
    Column("scanned_at", Text),  # null until the first scan ends; that scan's files are the backlog
    Column("rescan_reason", Text),  # why file system events are unreliable here
)

directories = Table(
    "directories",
    metadata,
    _define_id(),
    Column("path_bytes", LargeBinary, nullable=False, unique=True),
    Column("mount", LargeBinary),  # for a mount point or watch root: the mount that it was last seen on
    Column("offline_reason", Text),  # also set on all descendants of an offline directory
    Column("companions_digest", Text),  # lets a rescan skip unchanged companions with one comparison
)

files = Table(
    "files",
    metadata,
    _define_id(),
    Column("directory_id", Integer, ForeignKey("directories.id"), nullable=False, index=True),
    Column("path_bytes", LargeBinary, nullable=False, unique=True),
    Column("path", Text, nullable=False, index=True),
    *_define_fingerprint(),
    Column("status", Text, nullable=False),  # ok, waiting or failed
    Column("error", Text),
    # Both are non-null if and only if the status is ok. `picture_id` saves a join in every view.
    Column("content_id", Integer, ForeignKey("contents.id"), index=True),
    Column("picture_id", Integer, ForeignKey("pictures.id"), index=True),
    Column("priority", Integer),  # null unless the file is queued; see queries/queue.py
    Column("changed_at", Float),  # Unix time of the last observed change, for the daemon's debounce
    _define_flag("is_backlog"),
    _define_flag("is_retryable"),  # the failure was not caused by its content, so each rescan retries
    # Set when `picture_id` changes, until the copies are synchronised. `last_picture_id` is its last non-null
    # value at a sync.
    Column("is_sync_pending", Boolean, nullable=False, server_default=true()),
    Column("last_picture_id", Integer),
    Column("version_rank", Integer, nullable=False, server_default=text("1")),  # per shot and directory
    _define_flag("has_versions"),  # its shot has other files; only then do lists search for a better one
    Column("jpeg_twin_path", LargeBinary),  # for RAW and HEIC: a JPEG in the same directory with the same stem
    Column("taken_at", Text, index=True),  # the sidecar's, content's or file name's date; written only by triggers
    Column("date_source", Text),  # sidecar, embedded or file_name; written only by triggers
    Column("name_taken_at", Text),
    Column("sidecar_taken_at", Text),
    Column("tag_request_count", Integer),  # null unless its date and names are queued; see indexer/tags.py
    Column("catalogue_request_count", Integer),  # null unless its catalogue entry is queued; see indexer/catalogue.py
    Index(
        "ix_files_catalogue_request_count",
        "catalogue_request_count",
        sqlite_where=text("catalogue_request_count IS NOT NULL"),
    ),
    Index("ix_files_tag_request_count", "tag_request_count", sqlite_where=text("tag_request_count IS NOT NULL")),
    Index("ix_files_is_sync_pending", "id", sqlite_where=text("is_sync_pending = 1")),
    Index("ix_files_jpeg_twin_path", "jpeg_twin_path", sqlite_where=text("jpeg_twin_path IS NOT NULL")),
    Index("ix_files_queue", "priority", "mtime_ns", sqlite_where=text("priority IS NOT NULL")),
    # With a full index on status, SQLite would estimate `status = 'ok'` as selective and start its joins there.
    Index("ix_files_waiting", "id", sqlite_where=text("status = 'waiting'")),
    Index("ix_files_failed", "id", sqlite_where=text("status = 'failed'")),
    sqlite_autoincrement=True,
)

# Files that are associated with a photo by file name, or by Live Photo identifier.
companions = Table(
    "companions",
    metadata,
    _define_file_id(),
    Column("path_bytes", LargeBinary, primary_key=True),
    Column("kind", Text, nullable=False),  # xmp, json or video
    *(Column(name, Integer, nullable=False) for name in ("size", "mtime_ns", "ctime_ns")),
    Column("error", Text),  # why a video is unusable for this photo
    sqlite_with_rowid=False,
)

# Every video in a directory, so that each header is parsed for an identifier only once.
videos = Table(
    "videos",
    metadata,
    Column("directory_id", Integer, ForeignKey("directories.id", ondelete="CASCADE"), primary_key=True),
    Column("path_bytes", LargeBinary, primary_key=True),
    *(Column(name, Integer, nullable=False) for name in ("size", "mtime_ns", "ctime_ns")),
    Column("live_identifier", Text),  # null until a photo needs it; empty if it is absent or the video is unusable
    sqlite_with_rowid=False,
)

# Keyed by file, because duplicates share faces but not sidecars.
face_names = Table(
    "face_names",
    metadata,
    _define_file_id(),
    Column("face_id", Integer, primary_key=True, index=True),  # no foreign key: re-analysis reuses face ids
    Column("name", Text(collation="NOCASE"), nullable=False, index=True),
    sqlite_with_rowid=False,
)

# Recently removed files, used to recognise a move.
tombstones = Table(
    "tombstones",
    metadata,
    Column("file_id", Integer, primary_key=True),
    Column("name", LargeBinary, nullable=False),
    *_define_fingerprint(),
    Column("content_id", Integer, ForeignKey("contents.id", ondelete="CASCADE"), index=True),
    _define_flag("is_backlog"),
    Column("removed_at", Text, nullable=False),
    Index("ix_tombstones_fingerprint", "size", "mtime_ns"),
)

# Analysis results.

contents = Table(
    "contents",
    metadata,
    _define_id(),
    Column("hash", Text, nullable=False, unique=True),  # of the file's bytes
    _define_picture_id(index=True),
    Column("taken_at", Text, index=True),
    Column("camera", Text),
    Column("orientation", Integer),  # EXIF orientation; null until tags stored by an earlier version are reread
    Column("regions", JSON(none_as_null=True)),  # named face regions in the embedded XMP
    Column("has_video", Boolean),  # an embedded video, as in a Motion Photo
    Column("live_identifier", Text),
    Column("catalogue_tags", JSON(none_as_null=True)),  # see imaging/catalogue/tags.py; null until read
    Index("ix_contents_unread", "id", sqlite_where=text("catalogue_tags IS NULL")),
)

pictures = Table(
    "pictures",
    metadata,
    _define_id(),
    Column("hash", Text, nullable=False, unique=True),  # of the oriented pixels, as first decoded
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("burst_id", Integer, index=True),
    # Computed by the grouping package. All versions of a shot have the same values in the first five.
    Column("shot_id", Integer, index=True),
    Column("burst_rank", Integer),
    Column("burst_reason", Text),
    Column("choice", Text),  # pick or reject
    Index("ix_pictures_choice", "choice", sqlite_where=text("choice IS NOT NULL")),
    Column("is_best_corrected", Boolean, nullable=False, server_default=true()),  # ranks first after correction
    Column("is_main_version", Boolean, nullable=False, server_default=true()),  # represents its shot
    Column("is_reference_version", Boolean, nullable=False, server_default=true()),  # used to rank its shot
    *(Column(name, Float) for name in ("version_scale", "version_x", "version_y")),  # see queries/versions.py
    Column("analysis_version", Text, nullable=False, index=True),
    Column("analysed_at", Text, nullable=False),
    Column("scene", LargeBinary, nullable=False),
    Column("texture", LargeBinary),
    Column("sharpness", Float),
    Column("exposure", Float),
    Column("image_kind", Text),  # from the pixels alone; the view `photos` also uses the file's name and tags
    Column("clipped_fraction", Float),
    Column("sequence_kind", Text),  # see grouping/sequences.py
    Column("keeper_id", Integer),  # for a spare shot, its keeper's reference version; see grouping/keepers.py
    sqlite_autoincrement=True,
)

# Alternative keys of a picture, mainly from `serialisation.build_image_key`.
picture_keys = Table(
    "picture_keys",
    metadata,
    Column("key", Text, primary_key=True),
    _define_picture_id(index=True),
    sqlite_with_rowid=False,
)

detected_faces = Table(
    "detected_faces",
    metadata,
    _define_id(),
    _define_picture_id(index=True),
    *_define_floats("x", "y", "w", "h", "closed_score", "left_closed_score", "right_closed_score"),
    Column("down_score", Float),
    Column("blink_score", Float),
    Column("lid_gap", Float),
    Column("reason", Text),
    *_define_floats("red_score", "sharpness", "exposure", "yaw", "pitch", "roll", "clarity"),
    Column("landmarks", LargeBinary, nullable=False),  # see serialisation.pack_landmarks
    Column("appearance", LargeBinary, nullable=False),
    *(Column(name, Float) for name in ("smile", "facing", "grimace")),
    Column("video_verdict", Text),  # for ambiguous eyes, the result from the video: blink, open or lowered
    Index("ix_detected_faces_sharpness", "sharpness"),
    sqlite_autoincrement=True,
)

detected_pupils = Table(
    "detected_pupils",
    metadata,
    _define_id(),
    _define_picture_id(index=True),
    Column("face_id", Integer, ForeignKey("detected_faces.id", ondelete="SET NULL"), index=True),
    *_define_floats("x", "y", "r", "score"),
    Column("source", Text, nullable=False),
    sqlite_autoincrement=True,
)

scene_keys = Table(
    "scene_keys",
    metadata,
    Column("key", Integer, primary_key=True),
    _define_picture_id(primary_key=True, index=True),
    sqlite_with_rowid=False,
)

burst_links = Table(
    "burst_links",
    metadata,
    _define_picture_id(primary_key=True),
    _define_picture_id("other_id", primary_key=True, index=True),
    Column("is_same_shot", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

# The person of each face in a burst. `person_id` is the id of that person's first face.
burst_faces = Table(
    "burst_faces",
    metadata,
    Column("face_id", Integer, ForeignKey("detected_faces.id", ondelete="CASCADE"), primary_key=True),
    _define_picture_id(index=True),
    Column("person_id", Integer, nullable=False, index=True),
    Column("is_recognised", Boolean, nullable=False),  # matched by appearance, not only by position
    Column("is_main", Boolean, nullable=False),
    Column("flaw", Text),  # see grouping/rank_rules.py
)

# Only for faces with an ambiguous eye state; see grouping/eye_baselines.py.
eye_baselines = Table(
    "eye_baselines",
    metadata,
    Column("face_id", Integer, ForeignKey("detected_faces.id", ondelete="CASCADE"), primary_key=True),
    _define_picture_id(index=True),
    Column("baseline_closed_score", Float),
    Column("baseline_lid_gap", Float),
)

burst_summaries = Table(
    "burst_summaries",
    metadata,
    _define_id(),
    Column("taken_at", Text, index=True),
    Column("shot_count", Integer, nullable=False),
    Column("best_picture_id", Integer, nullable=False),
    Column("is_culled", Boolean, nullable=False),  # the user has picked a shot, or rejected all but one
    Column("check_state", Text, server_default="pending"),  # pending, deferred or null; see indexer/retakes.py
    Index("ix_burst_summaries_check_state", "check_state", sqlite_where=text("check_state IS NOT NULL")),
)

# Whether one shot is a retake of another. The columns are documented in `findings.RetakeCheck`.
retake_checks = Table(
    "retake_checks",
    metadata,
    _define_picture_id(primary_key=True),
    _define_picture_id("keeper_id", primary_key=True, index=True),
    Column("verdict", Text, nullable=False),
    *(Column(name, Float) for name in ("offset_x", "offset_y", "exposure_stops")),
    sqlite_with_rowid=False,
)

# The catalogue. `search_index`, an FTS5 table whose rowid is the file id, is defined only in its migration.

# A file's embedded tags merged with its sidecars' tags. Ratings that albumd exported are excluded.
catalogue_entries = Table(
    "catalogue_entries",
    metadata,
    _define_file_id(),
    *(Column(name, Integer) for name in ("rating", "iso", "exposure_mode")),
    *(Column(name, Text) for name in ("colour_label", "caption", "lens", "software", "city", "country")),
    *(Column(name, Float) for name in ("f_number", "focal_length_mm", "exposure_seconds", "exposure_bias")),
    *(Column(name, Float) for name in ("latitude", "longitude")),
    _define_flag("is_screenshot"),
    Column("event_id", Integer, ForeignKey("event_summaries.id", ondelete="SET NULL"), index=True),
    Index("ix_catalogue_entries_rating", "rating", sqlite_where=text("rating IS NOT NULL")),
)

file_keywords = Table(
    "file_keywords",
    metadata,
    _define_file_id("catalogue_entries.file_id"),
    Column("keyword", Text, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

cities = Table(
    "cities",
    metadata,
    *(Column(name, Float, primary_key=True) for name in ("latitude", "longitude")),
    *(Column(name, Text, nullable=False) for name in ("name", "region", "country")),
    Column("population", Integer, nullable=False),
    sqlite_with_rowid=False,
)

event_summaries = Table(
    "event_summaries",
    metadata,
    _define_id(),
    *(Column(name, Text, nullable=False) for name in ("title", "starts_at", "ends_at")),
    Column("photo_count", Integer, nullable=False),
    sqlite_autoincrement=True,
)

# Filled by triggers and emptied by grouping/events.py.
stale_event_years = Table("stale_event_years", metadata, Column("year", Integer, primary_key=True))

# Content search; see queries/embeddings.py. Both tables are empty while it is disabled.
embeddings = Table(
    "embeddings", metadata, _define_picture_id(primary_key=True), Column("vector", LargeBinary, nullable=False)
)

# `failed_at` is the Unix time of the last failed attempt.
embedding_queue = Table("embedding_queue", metadata, _define_picture_id(primary_key=True), Column("failed_at", Float))

# The columns are documented in queries/immich_faces.py.
immich_faces = Table(
    "immich_faces",
    metadata,
    _define_picture_id(primary_key=True),
    Column("signature", Text, nullable=False),
    Column("faces", JSON, nullable=False),
)

# User decisions. The columns are documented in decision_schema.py.

decisions = Table(
    "decisions",
    metadata,
    _define_id(),
    Column("picture_id", Integer, ForeignKey("pictures.id", ondelete="CASCADE"), index=True),
    Column("kind", Text, nullable=False),
    *(Column(name, Float) for name in ("x", "y", "r")),
    Column("value", Text),
    Index("ix_decisions_kind", "kind", "picture_id", "value"),
    sqlite_autoincrement=True,
)

# The state that Take back restores; see library/snapshots.py.
snapshots = Table(
    "snapshots",
    metadata,
    Column("token", Text, primary_key=True),
    Column("created_at", Float, nullable=False),
    Column("copies", Text, nullable=False),
    Column("decisions_before", Text, nullable=False),
    Column("decisions_after", Text),
)

# Corrected copies. A copy refers to its original by path and hash, so its row persists while the original is missing.

# The columns of the next two tables are documented in queries/copies.py.
copies = Table(
    "copies",
    metadata,
    _define_id(),
    Column("path", LargeBinary, nullable=False, index=True),
    Column("original_path", LargeBinary, unique=True),
    *(Column(name, Text, nullable=False, index=True) for name in ("picture_hash", "hash", "written_at")),
    *(Column(name, Text, nullable=False) for name in ("path_text", "state")),
    *(Column(name, Text) for name in ("original_hash", "taken_at", "converted_to", "last_content_hash")),
    *(Column(name, Integer, nullable=False) for name in ("size_bytes", "mtime_ns")),
    *(Column(name, Float) for name in ("changed_at", "orphaned_at")),
    Column("last_picture_hash", Text, index=True),
    *(Column(name, Integer) for name in ("last_inode", "last_mtime_ns", "last_ctime_ns")),
    Column("is_move_pending", Boolean, nullable=False),
    _define_flag("is_unverified"),
    sqlite_autoincrement=True,
)

copy_corrections = Table(
    "copy_corrections",
    metadata,
    _define_id(),
    Column("copy_id", Integer, ForeignKey("copies.id", ondelete="CASCADE"), nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("kind", "method")),
    *_define_floats("x", "y", "w", "h"),
    Column("donor_picture_hash", Text, index=True),
    *(Column(name, Float) for name in ("donor_x", "donor_y")),
    Column("donor_name", LargeBinary),
    _define_flag("is_overruled"),
    Column("run_id", Integer),
    Column("created_at", Text),
)

# The columns of these two are documented in queries/runs.py.
run_log = Table(
    "run_log",
    metadata,
    _define_id(),
    *(Column(name, Text, nullable=False) for name in ("kind", "started_at")),
    Column("is_scheduled", Boolean, nullable=False),
    *(Column(name, Text) for name in ("finished_at", "note")),
    *(
        Column(name, Integer, nullable=False, server_default=text("0"))
        for name in ("fixed_count", "skipped_count", "failed_count")
    ),
    sqlite_autoincrement=True,
)

run_outcomes = Table(
    "run_outcomes",
    metadata,
    _define_id(),
    Column("run_id", Integer, nullable=False, index=True),
    Column("path_bytes", LargeBinary, nullable=False),
    Column("status", Text, nullable=False),
    Column("message", Text),
)

# Pictures that a fix left partly uncorrected, with the refusal reason for each source as JSON.
fix_attempts = Table(
    "fix_attempts", metadata, _define_picture_id(primary_key=True), Column("refusals", Text, nullable=False)
)

# Why a file's copy could not be written and, for a name conflict, the conflicting path.
fix_failures = Table(
    "fix_failures",
    metadata,
    _define_file_id(),
    Column("note", Text, nullable=False),
    Column("conflicting_path", LargeBinary),
)

# Files whose fix status is not `none`. Written only on behalf of copies/status.py.
fix_states = Table(
    "fix_states",
    metadata,
    _define_file_id(),
    Column("fix_status", Text, nullable=False, index=True),
    *(Column(name, Text) for name in ("fix_note", "fixed_path")),
    Column("min_request_level", Integer),
)

# Filled by triggers and emptied before each commit. A row invalidates a file, a picture, or a picture's burst.
stale_fix_states = Table(
    "stale_fix_states", metadata, *(Column(name, Integer) for name in ("file_id", "picture_id", "burst_picture_id"))
)

# Inputs of the views.

# A single row, derived from the settings and findings.py.
thresholds = Table(
    "thresholds",
    metadata,
    _define_id(),
    *_define_floats(
        "closed_threshold", "min_wink_closed_score", "max_wink_open_score", "blink_penalty", "min_sharpness"
    ),
    Column("is_red_eye_enabled", Boolean, nullable=False),
    Column("closed_eyes_mode", Text, nullable=False),
)

# Materialises `computed_picture_counts`, so that lists do not reclassify every face. Written only by triggers.
picture_counts = Table(
    "picture_counts",
    metadata,
    _define_picture_id(primary_key=True),
    Column("face_count", Integer, nullable=False),
    Column("closed_count", Integer, nullable=False, index=True),
    Column("red_count", Integer, nullable=False, index=True),
    Column("quality", Float),
    Column("appeal", Float),
    Column("blink_count", Integer, nullable=False, server_default="0", index=True),
)

# Persistent key-value state, such as the time of the last scheduled run.
app_state = Table("app_state", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))
