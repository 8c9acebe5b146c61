"""Add each picture's clipped fraction, which the analysis part `kind` fills."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("pictures", sa.Column("clipped_fraction", sa.Float()))
