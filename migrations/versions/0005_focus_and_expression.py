"""A whole picture's sharpness, exposure and texture, and each face's expression."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("pictures", sa.Column("texture", sa.LargeBinary()))
    for name in ("sharpness", "exposure"):
        op.add_column("pictures", sa.Column(name, sa.Float()))
    for name in ("smile", "facing", "grimace"):
        op.add_column("found_faces", sa.Column(name, sa.Float()))
    op.execute("UPDATE pictures SET sharpness = (SELECT sharpness FROM tallies WHERE picture_id = pictures.id)")
    with op.batch_alter_table("tallies") as tallies:
        tallies.drop_column("sharpness")
