"""Files, analyses and the user's decisions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "directories",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("path_bytes", sa.LargeBinary(), nullable=False),
        sa.Column("mount", sa.LargeBinary()),
        sa.Column("offline_reason", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("path_bytes"),
    )
    op.create_table(
        "folders",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("path_bytes", sa.LargeBinary(), nullable=False),
        sa.Column("remembered", sa.Boolean(), server_default=sa.text("0"), nullable=False),
        sa.Column("scanned_at", sa.Text()),
        sa.Column("rescan_reason", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("path_bytes"),
    )
    op.create_table(
        "notes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "pictures",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("burst_id", sa.Integer()),
        sa.Column("analyser", sa.Text(), nullable=False),
        sa.Column("analysed_at", sa.Text(), nullable=False),
        sa.Column("scene", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_pictures_analyser", "pictures", ["analyser"])
    op.create_index("ix_pictures_burst_id", "pictures", ["burst_id"])
    op.create_table(
        "thresholds",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("closed", sa.Float(), nullable=False),
        sa.Column("wink_shut", sa.Float(), nullable=False),
        sa.Column("wink_open", sa.Float(), nullable=False),
        sa.Column("blink_penalty", sa.Float(), nullable=False),
        sa.Column("blurry_below", sa.Float(), nullable=False),
        sa.Column("fix_red_eye", sa.Boolean(), nullable=False),
        sa.Column("fix_closed_eyes", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "burst_links",
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("other_id", sa.Integer(), nullable=False),
        sa.Column("same_frame", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["other_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("picture_id", "other_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_burst_links_other_id", "burst_links", ["other_id"])
    op.create_table(
        "clicks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("x", sa.Float(), nullable=False),
        sa.Column("y", sa.Float(), nullable=False),
        sa.Column("r", sa.Float(), nullable=False),
        sa.Column("score", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_clicks_picture_id", "clicks", ["picture_id"])
    op.create_table(
        "contents",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("taken_at", sa.Text()),
        sa.Column("camera", sa.Text()),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_index("ix_contents_picture_id", "contents", ["picture_id"])
    op.create_index("ix_contents_taken_at", "contents", ["taken_at"])
    op.create_table(
        "dismissals",
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("picture_id"),
    )
    op.create_table(
        "found_faces",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("x", sa.Float(), nullable=False),
        sa.Column("y", sa.Float(), nullable=False),
        sa.Column("w", sa.Float(), nullable=False),
        sa.Column("h", sa.Float(), nullable=False),
        sa.Column("closed_score", sa.Float(), nullable=False),
        sa.Column("left_closed_score", sa.Float(), nullable=False),
        sa.Column("right_closed_score", sa.Float(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("red_score", sa.Float(), nullable=False),
        sa.Column("sharpness", sa.Float(), nullable=False),
        sa.Column("exposure", sa.Float(), nullable=False),
        sa.Column("yaw", sa.Float(), nullable=False),
        sa.Column("pitch", sa.Float(), nullable=False),
        sa.Column("roll", sa.Float(), nullable=False),
        sa.Column("clarity", sa.Float(), nullable=False),
        sa.Column("landmarks", sa.LargeBinary(), nullable=False),
        sa.Column("appearance", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_found_faces_picture_id", "found_faces", ["picture_id"])
    op.create_index("ix_found_faces_sharpness", "found_faces", ["sharpness"])
    op.create_table(
        "marks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("x", sa.Float(), nullable=False),
        sa.Column("y", sa.Float(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_marks_picture_id", "marks", ["picture_id"])
    op.create_table(
        "rejected_pupils",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("x", sa.Float(), nullable=False),
        sa.Column("y", sa.Float(), nullable=False),
        sa.Column("r", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_rejected_pupils_picture_id", "rejected_pupils", ["picture_id"])
    op.create_table(
        "reviewed",
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("reviewed_at", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("picture_id"),
    )
    op.create_table(
        "scene_keys",
        sa.Column("key", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key", "picture_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_scene_keys_picture_id", "scene_keys", ["picture_id"])
    op.create_table(
        "tallies",
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("face_count", sa.Integer(), nullable=False),
        sa.Column("closed_count", sa.Integer(), nullable=False),
        sa.Column("red_count", sa.Integer(), nullable=False),
        sa.Column("quality", sa.Float()),
        sa.Column("sharpness", sa.Float()),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("picture_id"),
    )
    op.create_index("ix_tallies_closed_count", "tallies", ["closed_count"])
    op.create_index("ix_tallies_red_count", "tallies", ["red_count"])
    op.create_table(
        "departures",
        sa.Column("file_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("mtime_ns", sa.Integer(), nullable=False),
        sa.Column("ctime_ns", sa.Integer(), nullable=False),
        sa.Column("inode", sa.Integer()),
        sa.Column("content_id", sa.Integer()),
        sa.Column("backlog", sa.Boolean(), server_default=sa.text("0"), nullable=False),
        sa.Column("left_at", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("file_id"),
    )
    op.create_index("ix_departures_content_id", "departures", ["content_id"])
    op.create_index("ix_departures_fingerprint", "departures", ["size", "mtime_ns"])
    op.create_table(
        "files",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("directory_id", sa.Integer(), nullable=False),
        sa.Column("path_bytes", sa.LargeBinary(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("mtime_ns", sa.Integer(), nullable=False),
        sa.Column("ctime_ns", sa.Integer(), nullable=False),
        sa.Column("inode", sa.Integer()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("content_id", sa.Integer()),
        sa.Column("picture_id", sa.Integer()),
        sa.Column("urgency", sa.Integer()),
        sa.Column("changed_at", sa.Float()),
        sa.Column("backlog", sa.Boolean(), server_default=sa.text("0"), nullable=False),
        sa.Column("retry", sa.Boolean(), server_default=sa.text("0"), nullable=False),
        sa.Column("failure_seen", sa.Boolean(), server_default=sa.text("0"), nullable=False),
        sa.Column("jpeg_twin", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["content_id"],
            ["contents.id"],
        ),
        sa.ForeignKeyConstraint(
            ["directory_id"],
            ["directories.id"],
        ),
        sa.ForeignKeyConstraint(
            ["picture_id"],
            ["pictures.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("path_bytes"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_files_content_id", "files", ["content_id"])
    op.create_index("ix_files_directory_id", "files", ["directory_id"])
    op.create_index("ix_files_path", "files", ["path"])
    op.create_index("ix_files_picture_id", "files", ["picture_id"])
    op.create_index("ix_files_queue", "files", ["urgency", "mtime_ns"], sqlite_where=sa.text("urgency IS NOT NULL"))
    op.create_index("ix_files_waiting", "files", ["id"], sqlite_where=sa.text("status = 'waiting'"))
    op.create_index("ix_files_failed", "files", ["id"], sqlite_where=sa.text("status = 'failed'"))
    op.create_table(
        "found_pupils",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("picture_id", sa.Integer(), nullable=False),
        sa.Column("face_id", sa.Integer()),
        sa.Column("x", sa.Float(), nullable=False),
        sa.Column("y", sa.Float(), nullable=False),
        sa.Column("r", sa.Float(), nullable=False),
        sa.Column("score", sa.Float(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["face_id"], ["found_faces.id"], ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["picture_id"], ["pictures.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_found_pupils_face_id", "found_pupils", ["face_id"])
    op.create_index("ix_found_pupils_picture_id", "found_pupils", ["picture_id"])
