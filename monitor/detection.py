"""Keeps detection at full strength: fetches the second stage's encoders, and queues what was scored without them.

Nothing here imports torch. The scoring process loads an encoder when a post first needs it.
"""

import json
import threading
import time
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from monitor import logs
from monitor.clock import Clock
from monitor.errors import ModelError
from monitor.formats import counted
from monitor.models.description import describe_shipped
from monitor.models.encoder_files import fetch_encoder, find_encoder, get_shipped_encoders
from monitor.settings import Settings
from monitor.store import dialects, marks, serving, users
from monitor.store.database import Database

SHIPPED_VERSIONS, FAILURE = "shipped_models", "detection_failure"  # marks
RETRY_SECONDS, MAX_RESCORE_SECONDS = 20, 3600
FAILURE_LIFETIME, DOWNLOAD_LIFETIME = timedelta(minutes=5), timedelta(hours=1)
REMEDY = (
    "Run `monitor models fetch`, or set encoder_directory. Those posts are scored again once the second stage loads."
)

log = structlog.get_logger()


def record_failure(database: Database, cause: str, now: datetime, lifetime: timedelta = FAILURE_LIFETIME) -> None:
    """The record expires, so that a process that has since been removed leaves no lasting problem."""
    with database.write() as connection:
        marks.put(connection, FAILURE, json.dumps([now.isoformat(), lifetime.total_seconds(), cause]))


def describe_reduction(connection: Connection, now: datetime) -> str | None:
    """Return why detection is reduced and how many posts that affects, or None if it is at full strength."""
    post_count, cause, is_current = serving.count_reduced(connection), "", False
    if record := marks.get(connection, FAILURE):
        recorded_at, lifetime_seconds, cause = json.loads(record)
        is_current = abs((now - datetime.fromisoformat(recorded_at)).total_seconds()) < lifetime_seconds
    if not (post_count or is_current):
        return None
    affected = f"{counted(post_count, 'post')} scored without the second stage"
    return f"Detection is reduced: {affected}. {cause}".strip()


def register_shipped_models(database: Database) -> None:
    """After an upgrade that ships other models, have each user's window scored again, as after a switch."""
    shipped = describe_shipped()
    versions = " ".join(description.version for description in shipped)
    with database.read() as connection:
        if marks.get(connection, SHIPPED_VERSIONS) == versions:
            return
    with database.write() as connection:
        dialects.lock_administration(connection)
        if marks.put(connection, SHIPPED_VERSIONS, versions) and serving.has_scores_without(
            connection, versions.split()
        ):
            for description in shipped:
                serving.switch(connection, description.language, ["acute"], None)
            users.mark_due(connection)


def _clear_failure(database: Database) -> None:
    with database.write() as connection:
        marks.remove(connection, FAILURE)


def _fetch_encoders(database: Database, settings: Settings, clock: Clock) -> bool:
    """Return whether every encoder is on this host, after downloading those that are not."""
    try:
        for encoder in get_shipped_encoders():
            if not find_encoder(encoder, settings.encoder_directory):
                record_failure(database, f"{encoder.name} is being downloaded.", clock(), DOWNLOAD_LIFETIME)
                fetch_encoder(encoder, settings.encoder_directory)
    except ModelError as error:
        log.warning("detection_reduced", cause=str(error))
        record_failure(database, str(error), clock())
        return False
    return True


def _queue_reduced(database: Database) -> int:
    with database.write() as connection:
        return serving.queue_reduced(connection)


def prepare_single_run(database: Database, settings: Settings, clock: Clock) -> None:
    """Queue the posts that lack the second stage, if this host can now have it. Workers do so for themselves."""
    register_shipped_models(database)
    with database.read() as connection:
        is_reduced = describe_reduction(connection, clock())
    if is_reduced and not settings.broker_url and _fetch_encoders(database, settings, clock):
        _clear_failure(database)
        _queue_reduced(database)


class EncoderFetcher(threading.Thread):
    """For a process that scores until it is stopped. A download in progress does not delay its exit."""

    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        super().__init__(name="encoder-fetcher", daemon=True)
        self.database, self.settings, self.clock = database, settings, clock
        self.is_fetched, self.rescore_seconds = False, RETRY_SECONDS

    def run_step(self) -> float:
        """Fetch what is missing, queue the posts that lack the second stage, and return the seconds to wait."""
        was_fetched, self.is_fetched = self.is_fetched, _fetch_encoders(self.database, self.settings, self.clock)
        if not self.is_fetched:
            return RETRY_SECONDS
        if not was_fetched:
            _clear_failure(self.database)
        if not _queue_reduced(self.database):
            self.rescore_seconds = RETRY_SECONDS
        else:  # back off, since a host that is short of memory would score them for ever
            self.rescore_seconds = min(2 * self.rescore_seconds, MAX_RESCORE_SECONDS)
        return self.rescore_seconds

    def run(self) -> None:
        while True:
            seconds: float = RETRY_SECONDS
            with logs.failures_logged("job_failed", job="fetch_encoders"):
                seconds = self.run_step()
            time.sleep(seconds)
