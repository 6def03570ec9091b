"""Runs migrations inside the transaction that `monitor.store.schema` hands over."""

from alembic import context

from monitor.store.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
