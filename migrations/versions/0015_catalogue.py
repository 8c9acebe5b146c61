"""The catalogue: descriptive tags, keywords, the gazetteer, events and the full-text index."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def _define_file_id(parent: str) -> sa.Column[int]:
    foreign_key = sa.ForeignKey(parent, ondelete="CASCADE", onupdate="CASCADE")
    return sa.Column("file_id", sa.Integer(), foreign_key, primary_key=True)


def upgrade() -> None:
    op.add_column("contents", sa.Column("catalogue_tags", sa.JSON()))
    op.create_index("ix_contents_unread", "contents", ["id"], sqlite_where=sa.text("catalogue_tags IS NULL"))
    op.add_column("files", sa.Column("name_taken_at", sa.Text()))
    op.add_column("files", sa.Column("date_source", sa.Text()))
    op.add_column("files", sa.Column("catalogue_request_count", sa.Integer()))
    op.execute(
        """UPDATE files SET
        date_source = CASE WHEN sidecar_taken_at IS NOT NULL THEN 'sidecar'
            WHEN taken_at IS NOT NULL THEN 'embedded' END,
        catalogue_request_count = CASE WHEN content_id IS NOT NULL THEN 0 END"""
    )
    op.create_index(
        "ix_files_catalogue_request_count",
        "files",
        ["catalogue_request_count"],
        sqlite_where=sa.text("catalogue_request_count IS NOT NULL"),
    )
    op.create_table(
        "event_summaries",
        sa.Column("id", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("title", "starts_at", "ends_at")),
        sa.Column("photo_count", sa.Integer(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table("stale_event_years", sa.Column("year", sa.Integer(), primary_key=True))
    op.create_table(
        "catalogue_entries",
        _define_file_id("files.id"),
        *(sa.Column(name, sa.Integer()) for name in ("rating", "iso", "exposure_mode")),
        *(sa.Column(name, sa.Text()) for name in ("colour_label", "caption", "lens", "software", "city", "country")),
        *(sa.Column(name, sa.Float()) for name in ("f_number", "focal_length_mm", "exposure_seconds", "exposure_bias")),
        *(sa.Column(name, sa.Float()) for name in ("latitude", "longitude")),
        sa.Column("is_screenshot", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("event_id", sa.Integer(), sa.ForeignKey("event_summaries.id", ondelete="SET NULL"), index=True),
    )
    op.create_index(
        "ix_catalogue_entries_rating", "catalogue_entries", ["rating"], sqlite_where=sa.text("rating IS NOT NULL")
    )
    op.create_table(
        "file_keywords",
        _define_file_id("catalogue_entries.file_id"),
        sa.Column("keyword", sa.Text(), primary_key=True, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "cities",
        *(sa.Column(name, sa.Float(), primary_key=True) for name in ("latitude", "longitude")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "region", "country")),
        sa.Column("population", sa.Integer(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute(
        """CREATE VIRTUAL TABLE search_index
        USING fts5(keywords, caption, people, location, path, tokenize = 'porter ascii')"""
    )
