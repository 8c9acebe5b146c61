"""Side-cars, their corrections, and tries that gave none."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _copy_id() -> sa.Column[int]:
    return sa.Column("copy_id", sa.Integer(), sa.ForeignKey("copies.id", ondelete="CASCADE"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "copies",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("path", sa.LargeBinary(), nullable=False, index=True),
        sa.Column("original_path", sa.LargeBinary(), unique=True),
        sa.Column("written_at", sa.Text(), nullable=False, index=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("path_text", "picture_hash", "hash", "state")),
        *(sa.Column(name, sa.Text()) for name in ("original_hash", "taken_at", "converted_to", "orphaned_at", "note")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("size", "mtime_ns")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("awaits_request", "outdated", "misplaced")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "copy_corrections",
        sa.Column("id", sa.Integer(), primary_key=True),
        _copy_id(),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "method")),
        *(sa.Column(name, sa.Float(), nullable=False) for name in ("x", "y", "w", "h")),
        sa.Column("donor_picture_hash", sa.Text()),
        *(sa.Column(name, sa.Float()) for name in ("donor_x", "donor_y")),
    )
    op.create_index("ix_copy_corrections_copy_id", "copy_corrections", ["copy_id"])
    op.create_table(
        "copy_duplicates",
        _copy_id(),
        sa.Column("path", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("copy_id", "path"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "lookalikes",
        sa.Column("path", sa.LargeBinary(), primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("size", "mtime_ns")),
        sa.Column("picture_hash", sa.Text()),
    )
    op.create_table(
        "fix_attempts",
        sa.Column(
            "file_id", sa.Integer(), sa.ForeignKey("files.id", ondelete="CASCADE", onupdate="CASCADE"), primary_key=True
        ),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("outcome", "note", "basis")),
        sa.Column("blocked_by", sa.LargeBinary()),
    )
