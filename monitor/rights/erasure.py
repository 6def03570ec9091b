"""Erases a person from the database, the reports and the inbox, and checks the result."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path
from uuid import uuid4
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from monitor.clock import Clock, is_due
from monitor.consent import Enrolment
from monitor.enrolment import get_former_account_tombstone
from monitor.errors import InputError, StoreError
from monitor.reports import archive
from monitor.rights import inbox_files
from monitor.settings import Settings
from monitor.sources.post import PLATFORMS
from monitor.store import alerts, audit, clock_guard, dialects, duties, marks, personal, superseded, tombstones, users
from monitor.store.audit import Actor
from monitor.store.database import Database

LATER = "`monitor run` will finish the erasure."
TAKEOVER_TIMEOUT = timedelta(minutes=5)  # before the daemon takes over from the command


def _clear_files(database: Database, settings: Settings, clock: Clock, mark: str, sealed: str) -> list[Path]:
    """`sealed` names the person until the inbox is clear of them, and is empty from then on."""
    deleted = []
    if sealed:
        with database.read() as connection:
            user, handles = json.loads(database.vault.key(connection).unseal(sealed))
        try:
            deleted = inbox_files.purge(database, settings, clock, user, handles)
        except OSError as error:
            raise InputError(
                f"The inbox cannot be cleared ({error.strerror}). Check its permissions; {LATER}"
            ) from None
        with database.write() as connection:
            marks.put(connection, mark, "")
    archive.sweep(database, settings)
    if not database.purge(rebuild=True):
        raise StoreError(f"The rows are gone, but a reader keeps old pages in the database's log; {LATER}")
    with database.write() as connection:
        marks.remove(connection, mark)
    return deleted


def finish(database: Database, settings: Settings, clock: Clock) -> None:
    """Complete any erasure that was cut short."""
    with database.read() as connection:
        begun = marks.starting(connection, marks.ERASURE)
    for mark, sealed in begun.items():
        if is_due(datetime.fromisoformat(mark.split()[1]) + TAKEOVER_TIMEOUT, clock(), TAKEOVER_TIMEOUT):
            _clear_files(database, settings, clock, mark, sealed)


def _make_tombstones(
    connection: Connection, database: Database, person: Enrolment, zone: ZoneInfo, now: datetime
) -> None:
    """Bar every roster row that could have enrolled `person`, even if the clock is wrong."""
    history = superseded.get_histories(connection, [person.user])[person.user]
    names = []
    for platform in PLATFORMS:
        names += [get_former_account_tombstone(person.user, platform, handle) for handle in history[platform]]
        if handle := getattr(person, platform):
            names.append(tombstones.of_account(platform, handle))
    today = clock_guard.get_trusted_time(connection, now).astimezone(person.get_zone(zone)).date()
    consent_dates = [person.consent_date, *map(date.fromisoformat, history["consent_date"])]
    tombstones.make(connection, database.vault, names, max(today, *consent_dates))


def erase(database: Database, settings: Settings, clock: Clock, user: str, actor: Actor) -> list[Path]:
    """Returns the inbox files that were deleted whole, although they may have held others' posts too."""
    with database.write() as connection:
        dialects.lock_administration(connection)
        user_id, person = users.locked_id(connection, user), users.enrolment(connection, user)
        handles = {platform: handle for platform in PLATFORMS if (handle := getattr(person, platform))}
        _make_tombstones(connection, database, person, settings.timezone, actor.at)
        for alert in alerts.unresolved(connection, [user_id]):
            duties.announce(connection, alert.id, user_id, alert.priority, "erased", actor.at)
        if left := personal.erase(connection, user_id, user):
            raise StoreError(f"Rows would be left in {', '.join(left)}, so nothing was erased. Check the foreign keys.")
        audit.record(connection, actor, "erased")
        mark = f"{marks.ERASURE}{actor.at.isoformat()} {uuid4().hex}"
        marks.put(
            connection, mark, sealed := database.vault.key(connection).seal(json.dumps([user, [*handles.values()]]))
        )
    deleted = _clear_files(database, settings, clock, mark, sealed)
    if archive.mentions(settings, user_id):
        raise StoreError(f"A report in {archive.folder(settings)} still holds them. Delete it.")
    return deleted
