"""How a doubtful face's eyes usually look in its burst. It fills as the eyes are judged again."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "usual_eyes",
        sa.Column("face_id", sa.Integer(), sa.ForeignKey("found_faces.id", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("usual_closed_score", sa.Float()),
        sa.Column("usual_lid_gap", sa.Float()),
    )
