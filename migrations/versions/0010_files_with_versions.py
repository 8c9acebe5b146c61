"""Which files share their shot with another."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("files", sa.Column("has_versions", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        """UPDATE files SET has_versions = 1 WHERE picture_id IN (
            SELECT id FROM pictures WHERE shot_id IN (
                SELECT shot_id FROM files JOIN pictures ON pictures.id = picture_id GROUP BY 1 HAVING count(*) > 1
            )
        )"""
    )
