"""Every video of a directory, so that a Live Photo's is found under any name."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "videos",
        sa.Column("directory_id", sa.Integer(), sa.ForeignKey("directories.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("path_bytes", sa.LargeBinary(), primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("size", "mtime_ns", "ctime_ns")),
        sa.Column("live_identifier", sa.Text()),
        sqlite_with_rowid=False,
    )
    # The next scan then takes a closer look at these directories.
    op.execute("UPDATE directories SET companions_digest = '' WHERE companions_digest IS NOT NULL")
