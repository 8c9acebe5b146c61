"""Whether a face looks down, and how far its lids are apart. Both are null until the face is judged again."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("found_faces", sa.Column("down_score", sa.Float()))
    op.add_column("found_faces", sa.Column("lid_gap", sa.Float()))
