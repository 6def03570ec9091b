"""Detects a leap of the system clock by comparing it with the time of the last run.

While the clock is suspect, nothing may be deleted or expired because of its age. The suspicion ends when the clock is
corrected, or when the operator confirms it.
"""

from datetime import datetime

from sqlalchemy import Connection, select

from monitor.clock import MAX_LEAP, MAX_SKEW, stamp
from monitor.store import audit, dialects, marks
from monitor.store.tables import posts

LAST_RUN = "last_run"


def get_trusted_time(connection: Connection, now: datetime) -> datetime:
    """Return `now`, or the time of the last run if the two are more than MAX_LEAP apart in either direction."""
    last_run = marks.get_time(connection, LAST_RUN)
    return last_run if last_run and abs(now - last_run) > MAX_LEAP else now


def is_suspect(connection: Connection, now: datetime) -> bool:
    return get_trusted_time(connection, now) != now


def is_run_recorded(connection: Connection, now: datetime) -> bool:
    """Return True if `record_run` would change nothing that matters, which spares the daemon a write."""
    last_run = marks.get_time(connection, LAST_RUN)
    return last_run is not None and not MAX_SKEW < abs(now - last_run) <= MAX_LEAP


def record_run(connection: Connection, now: datetime, last_heartbeat_at: datetime | None = None) -> None:
    """Advance the time of the last run, unless the clock is suspect.

    If none is recorded, it is taken from `last_heartbeat_at`, or else from the post that was stored last.
    """
    if not marks.get(connection, LAST_RUN):
        last_stored_at = connection.scalar(select(posts.c.stored_at).order_by(posts.c.id.desc()).limit(1))
        marks.put(connection, LAST_RUN, (last_heartbeat_at or last_stored_at or now).isoformat())
    if not is_suspect(connection, now):
        marks.put(connection, LAST_RUN, now.isoformat())


def confirm_clock(connection: Connection, actor: audit.Actor) -> None:
    """Accept `actor.at` as the correct time."""
    dialects.lock_administration(connection)
    detail = f"{stamp(get_trusted_time(connection, actor.at))} → {stamp(actor.at)}"
    audit.record(connection, actor, "clock confirmed", detail=detail)
    marks.put(connection, LAST_RUN, actor.at.isoformat())
