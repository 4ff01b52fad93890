"""Run by `proxy.store.migrating`, inside its transaction and under its lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="worlddoor")
context.run_migrations()
