"""Recompute `fix_states`: a face that needs `fix --pending --invent` has `due` = 3, and is no longer pending."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("INSERT INTO stale_states (picture_id) SELECT picture_id FROM fix_tries")
