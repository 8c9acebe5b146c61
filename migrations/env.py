"""Alembic's entry point. albumd/db/migrate.py runs it inside an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
