"""Add the history of runs, and the run and time of each correction."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "run_log",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("is_scheduled", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.Text, nullable=False),
        sa.Column("finished_at", sa.Text),
        *(
            sa.Column(f"{status}_count", sa.Integer, nullable=False, server_default=sa.text("0"))
            for status in ("fixed", "skipped", "failed")
        ),
        sa.Column("note", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "run_outcomes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Integer, nullable=False, index=True),
        sa.Column("path_bytes", sa.LargeBinary, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("message", sa.Text),
    )
    op.add_column("copy_corrections", sa.Column("run_id", sa.Integer))
    op.add_column("copy_corrections", sa.Column("created_at", sa.Text))
