"""Add the image embeddings of content search, and the queue of pictures that need one."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "embeddings",
        sa.Column("picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "embedding_queue",
        sa.Column("picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("failed_at", sa.Float()),
    )
