"""Each night, drops what has been kept long enough."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, timedelta

from monitor.collect import inbox
from monitor.reports import archive
from monitor.settings import Settings
from monitor.store import assignments, deletions, outbox
from monitor.store.database import Database

POSTS_AT_ONCE = 2000


def _expire_posts(database: Database, before: datetime) -> None:
    after: int | None = 0
    while after is not None:
        with database.write() as connection:
            after = deletions.expire(connection, before, after, POSTS_AT_ONCE)


def _drop_finished_notifications(database: Database, before: datetime, now: datetime) -> None:
    with database.write() as connection:
        outbox.drop_finished(connection, before)
        assignments.delete_finished(connection, now - timedelta(days=1))


def enforce(database: Database, settings: Settings, now: datetime) -> None:
    """Run every step even if some fail, and then raise the last error."""
    before = now - timedelta(days=settings.retention_days)
    steps: tuple[Callable[[], object], ...] = (
        lambda: _expire_posts(database, before),
        lambda: _drop_finished_notifications(database, before, now),
        lambda: inbox.expire(database, settings, now),
        lambda: archive.drop_before(settings, before.date()),
        lambda: archive.sweep(database, settings),
        lambda: database.purge(rebuild=False),
    )
    with ExitStack() as stack:
        for step in reversed(steps):
            stack.callback(step)
