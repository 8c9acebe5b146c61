"""Shots, and the order of each burst. Until its photos are analysed again, an old burst is ranked by their quality."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("shot_id", sa.Integer()),
        sa.Column("burst_rank", sa.Integer()),
        sa.Column("burst_reason", sa.Text()),
        sa.Column("choice", sa.Text()),
        *(sa.Column(name, sa.Float()) for name in ("version_scale", "version_x", "version_y")),
        sa.Column("is_best_corrected", sa.Boolean(), nullable=False, server_default=sa.true()),
        sa.Column("is_main_version", sa.Boolean(), nullable=False, server_default=sa.true()),
        sa.Column("is_compared", sa.Boolean(), nullable=False, server_default=sa.true()),
    ]
    for column in columns:
        op.add_column("pictures", column)
    op.add_column("files", sa.Column("version_rank", sa.Integer(), nullable=False, server_default=sa.text("1")))
    op.create_table(
        "burst_faces",
        sa.Column("face_id", sa.Integer(), sa.ForeignKey("found_faces.id", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("person", sa.Integer(), nullable=False, index=True),
        sa.Column("is_recognised", sa.Boolean(), nullable=False),
        sa.Column("is_main", sa.Boolean(), nullable=False),
        sa.Column("flaw", sa.Text()),
    )
    op.create_table(
        "burst_summaries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("taken_at", sa.Text(), index=True),
        sa.Column("shot_count", sa.Integer(), nullable=False),
        sa.Column("best_picture_id", sa.Integer(), nullable=False),
        sa.Column("is_culled", sa.Boolean(), nullable=False),
    )
    op.execute("UPDATE pictures SET shot_id = id")
    op.create_index("ix_pictures_choice", "pictures", ["choice"], sqlite_where=sa.text("choice IS NOT NULL"))
    op.create_index("ix_pictures_shot_id", "pictures", ["shot_id"])
    op.execute(
        """UPDATE pictures SET burst_rank = ranked.place, is_best_corrected = ranked.place = 1 FROM (
            SELECT id, row_number() OVER (PARTITION BY burst_id ORDER BY quality DESC, id) AS place
            FROM pictures LEFT JOIN tallies ON picture_id = id WHERE burst_id IS NOT NULL
        ) AS ranked WHERE ranked.id = pictures.id"""
    )
    op.execute(
        """INSERT INTO burst_summaries
        SELECT burst_id, min(taken_at), max(burst_rank), max(pictures.id * (burst_rank = 1)), 0
        FROM pictures JOIN files ON picture_id = pictures.id WHERE burst_id IS NOT NULL GROUP BY burst_id"""
    )
    op.execute(
        """UPDATE files SET version_rank = 2
        WHERE id IN (
            SELECT source.id FROM files AS source JOIN files AS jpeg ON jpeg.path_bytes = source.jpeg_twin
            WHERE substr(source.taken_at, 1, 19) IS substr(jpeg.taken_at, 1, 19) AND jpeg.status = 'ok'
        )"""
    )
