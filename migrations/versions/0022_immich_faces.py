"""Add the faces that Immich has recognised."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.create_table(
        "immich_faces",
        sa.Column("picture_id", sa.Integer, sa.ForeignKey("pictures.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("signature", sa.Text, nullable=False),
        sa.Column("faces", sa.JSON, nullable=False),
    )
