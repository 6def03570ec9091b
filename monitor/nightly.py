"""The nightly jobs, reports and retention. One daemon runs each, and the failure of one does not stop the other."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta

import structlog
from sqlalchemy import Connection

from monitor.clock import Clock, is_due, last_due, local
from monitor.errors import JobPostponed
from monitor.reports import archive
from monitor.settings import Settings
from monitor.store import clock_guard, dialects, marks, staff
from monitor.store.database import Database

# Names of marks that hold a day.
DONE, FIRST, UNCONFIRMED, RETENTION_DONE = "night", "first_night", "unconfirmed_night", "retention_night"
LEASE = "night_lease"  # one for both jobs, since retention deletes the drafts of reports
LEASE_DURATION = timedelta(minutes=15)  # renewed after each report
RETRY_DELAY = timedelta(minutes=15)

log = structlog.get_logger()


def _get_latest_night(settings: Settings, now: datetime) -> date:
    return last_due(settings.report_time, settings.timezone, now)


def _find_due_night(connection: Connection, mark: str, settings: Settings, now: datetime) -> date | None:
    """Return the night after the one in `mark`, once it is due. A mark that a wrong clock wrote is ignored."""
    latest = _get_latest_night(settings, now)
    if not (value := marks.get(connection, mark)):
        return latest
    if (done := date.fromisoformat(value)) < latest:
        return max(done + timedelta(days=1), latest - timedelta(days=settings.retention_days - 1))
    done_at = local(done, settings.timezone, settings.report_time)
    return latest if done > latest and is_due(done_at, now, timedelta()) else None


def _renew_lease(connection: Connection, now: datetime) -> None:
    marks.put(connection, LEASE, (now + LEASE_DURATION).isoformat())


@contextmanager
def _lease_night(
    database: Database, clock: Clock, job_name: str, find_night: Callable[[Connection], date | None]
) -> Iterator[date | None]:
    """Yield the due night under the lease, or None. Raises JobPostponed while it is leased or awaits a retry."""
    retry_mark = f"{job_name}_retry"

    def find_available_night(connection: Connection) -> date | None:
        night = find_night(connection)
        for mark, max_delay in ((LEASE, LEASE_DURATION), (retry_mark, RETRY_DELAY)) if night else ():
            if (available_at := marks.get_time(connection, mark)) and not is_due(available_at, clock(), max_delay):
                raise JobPostponed
        return night

    with database.read() as connection:
        night = find_available_night(connection)
    if night:
        with database.write() as connection:
            dialects.lock_administration(connection)
            if night := find_available_night(connection):
                _renew_lease(connection, clock())
    if not night:
        yield None
        return
    try:
        yield night
    except Exception:
        with database.write() as connection:
            marks.put(connection, retry_mark, (clock() + RETRY_DELAY).isoformat())
        raise
    finally:
        with database.write() as connection:
            marks.remove(connection, LEASE)


def _write_editions(database: Database, settings: Settings, clock: Clock, night: date) -> None:
    from monitor.reports.report import Edition, keep

    with database.write() as connection:
        editions = {member.id: Edition(night, member.language, member.name) for member in staff.members(connection)}
        if not marks.get(connection, FIRST):  # so that `status` misses a report even if none was ever written
            marks.put(connection, FIRST, night.isoformat())
    for staff_id, edition in [(None, Edition(night, settings.language)), *editions.items()]:
        keep(database, settings, edition, staff_id, clock())
        with database.write() as connection:
            _renew_lease(connection, clock())


def _delete_future_reports(settings: Settings, now: datetime) -> None:
    for day in archive.days(settings):
        if day > now.astimezone(settings.timezone).date():
            shutil.rmtree(archive.path(settings, day, None).parent, ignore_errors=True)


def write_reports(database: Database, settings: Settings, clock: Clock) -> None:
    """Write each night that is due. A suspect clock writes only its latest night, and leaves DONE as it is."""
    with database.read() as connection:
        now = clock()
        mark = UNCONFIRMED if clock_guard.is_suspect(connection, now) else DONE
        is_leap_resolved = mark == DONE and marks.get(connection, UNCONFIRMED)

    def find_night(connection: Connection) -> date | None:
        night = _find_due_night(connection, mark, settings, now)
        return night and (night if mark == DONE else _get_latest_night(settings, now))

    if is_leap_resolved:
        _delete_future_reports(settings, now)
        with database.write() as connection:
            marks.remove(connection, UNCONFIRMED)
    while True:
        with _lease_night(database, clock, "report", find_night) as night:
            if not night:
                return
            _write_editions(database, settings, clock, night)
            with database.write() as connection:
                marks.put(connection, mark, night.isoformat())
        log.info("report_written", day=night.isoformat())


def apply_retention(database: Database, settings: Settings, clock: Clock) -> None:
    """Once a night, and never while the clock is suspect."""
    now = clock()

    def find_night(connection: Connection) -> date | None:
        is_suspect = clock_guard.is_suspect(connection, now)
        return None if is_suspect else _find_due_night(connection, RETENTION_DONE, settings, now)

    with _lease_night(database, clock, "retention", find_night) as night:
        if night:
            from monitor.rights import retention

            retention.enforce(database, settings, now)
            with database.write() as connection:
                marks.put(connection, RETENTION_DONE, _get_latest_night(settings, now).isoformat())
