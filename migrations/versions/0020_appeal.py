"""Add the part of the highlight score that depends on the pixels. Every upgrade recomputes `picture_counts`."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("picture_counts", sa.Column("appeal", sa.Float))
