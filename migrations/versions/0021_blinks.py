"""Add each face's blink score, and each picture's blink count, which the recount after an upgrade fills."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("detected_faces", sa.Column("blink_score", sa.Float()))
    op.add_column("picture_counts", sa.Column("blink_count", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("ix_picture_counts_blink_count", "picture_counts", ["blink_count"])
