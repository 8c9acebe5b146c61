"""A photo's own video, and what it showed of each doubtful face."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("contents", sa.Column("has_video", sa.Boolean()))
    op.add_column("contents", sa.Column("live_identifier", sa.Text()))
    op.add_column("companions", sa.Column("problem", sa.Text()))
    op.add_column("found_faces", sa.Column("in_video", sa.Text()))
    op.create_index("ix_copy_corrections_donor_picture_hash", "copy_corrections", ["donor_picture_hash"])
