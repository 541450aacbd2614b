"""Alembic's entry point, run by `latentia.store.database.migrate` inside its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
