"""A photo's companion files, the date that they give it, and its faces' names. Every photo's tags are read again."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _file_id() -> sa.Column[int]:
    follows = sa.ForeignKey("files.id", ondelete="CASCADE", onupdate="CASCADE")
    return sa.Column("file_id", sa.Integer(), follows, primary_key=True)


def upgrade() -> None:
    op.add_column("directories", sa.Column("companions_digest", sa.Text()))
    op.add_column("contents", sa.Column("orientation", sa.Integer()))
    op.add_column("contents", sa.Column("regions", sa.JSON()))
    op.add_column("files", sa.Column("taken_at", sa.Text()))
    op.add_column("files", sa.Column("sidecar_taken_at", sa.Text()))
    op.add_column("files", sa.Column("tags_due", sa.Integer()))
    op.execute(
        "UPDATE files SET tags_due = 0, taken_at = (SELECT taken_at FROM contents WHERE id = content_id)"
        " WHERE content_id IS NOT NULL"
    )
    op.create_index("ix_files_taken_at", "files", ["taken_at"])
    op.create_index("ix_files_tags_due", "files", ["tags_due"], sqlite_where=sa.text("tags_due IS NOT NULL"))
    op.create_table(
        "companions",
        _file_id(),
        sa.Column("path_bytes", sa.LargeBinary(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("size", "mtime_ns", "ctime_ns")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "face_names",
        _file_id(),
        sa.Column("face_id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(collation="NOCASE"), nullable=False, index=True),
        sa.Index("ix_face_names_face_id", "face_id"),
        sqlite_with_rowid=False,
    )
