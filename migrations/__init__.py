"""Alembic migrations, installed as `monitor.migrations`."""
