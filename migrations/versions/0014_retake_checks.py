"""Add the pixel comparisons that make a shot spare, and each picture's kind. Existing bursts are queued for a check."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("pictures", sa.Column("image_kind", sa.Text()))
    op.add_column("pictures", sa.Column("sequence_kind", sa.Text()))
    op.add_column("pictures", sa.Column("keeper_id", sa.Integer()))
    op.add_column("burst_summaries", sa.Column("check_state", sa.Text(), server_default="pending"))
    op.create_index(
        "ix_burst_summaries_check_state",
        "burst_summaries",
        ["check_state"],
        sqlite_where=sa.text("check_state IS NOT NULL"),
    )
    op.create_table(
        "retake_checks",
        sa.Column("picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "keeper_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), primary_key=True, index=True
        ),
        sa.Column("verdict", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Float()) for name in ("offset_x", "offset_y", "exposure_stops")),
        sqlite_with_rowid=False,
    )
