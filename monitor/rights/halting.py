"""Pausing, resuming and withdrawing consent. Each locks the user's row, and so takes precedence over work in flight."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from monitor.alerts.lifecycle import assess_before_halt, follow_consent
from monitor.clock import MAX_SKEW, local, stamp
from monitor.consent import NO_END, Enrolment, Halt, Period
from monitor.errors import InputError
from monitor.reports import archive
from monitor.settings import Settings
from monitor.store import alerts, audit, clock_guard, pauses, post_notices, users
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database
from monitor.store.pauses import OpenPause


@dataclass(frozen=True, slots=True)
class _Request:
    connection: Connection
    user_id: int
    person: Enrolment
    current: OpenPause | None
    at: datetime
    is_backdated: bool
    actor: Actor

    def record(self, action: str, interval: str) -> str:
        audit.record(self.connection, self.actor, action, [Subject(self.user_id)], interval)
        return f"{action} {interval}"


def _resume(request: _Request) -> str | None:
    current = request.current
    if not current:
        return None
    if request.is_backdated and request.at < current.starts_at.replace(microsecond=0):  # it ended an earlier pause
        return None
    _require_not_withdrawn(request)
    if not request.is_backdated and clock_guard.is_suspect(request.connection, request.actor.at):
        raise InputError(
            f"The clock ({stamp(request.actor.at)}) is too far from the last run ({stamp(request.at)}) to date the "
            "end of the pause. Correct it, run `monitor db confirm-clock`, or give --since."
        )
    pauses.end_pause(request.connection, request.user_id, current, request.at)  # the next assessment lifts the notices
    return request.record("resumed", f"since {stamp(request.at)}")


def _require_not_withdrawn(request: _Request) -> None:
    if request.current and request.current.state == "withdrawn":
        raise InputError(
            f"{request.person.user!r} has withdrawn. Record a new consent with `monitor users edit --consent-date`."
        )


def _halt(request: _Request, state: Halt) -> str | None:
    connection, user_id, current = request.connection, request.user_id, request.current
    if current and current.state == state:
        if not request.is_backdated or request.at >= current.starts_at:
            return None
    elif current:
        _require_not_withdrawn(request)
        pauses.end_pause(connection, user_id, current, request.at)
    if request.is_backdated:
        pauses.delete_posts_in(connection, user_id, Period(request.at, NO_END))
    if not current:
        assess_before_halt(connection, user_id, request.actor.at)
    pauses.start_pause(connection, user_id, OpenPause(state, request.at))
    for alert in alerts.unresolved(connection, [user_id]):
        follow_consent(connection, alert, state, request.actor.at)
    post_notices.add(connection, user_id, state, pauses.count_unscored_posts(connection, user_id), request.actor.at)
    return request.record(state, f"since {stamp(request.at)}")


def _backdate(request: _Request, state: Halt, zone: ZoneInfo) -> str | None:
    """Apply a past pause or withdrawal without undoing a resumption or a consent that followed it."""
    connection, user_id, consent_date = request.connection, request.user_id, request.person.consent_date
    is_recorded = pauses.has_pause_starting_at(connection, user_id, request.at)
    day = request.at.astimezone(zone).date()
    if is_recorded and (state == "paused" or day <= consent_date):
        return None
    if state == "paused" or day >= consent_date:
        return _halt(request, state)
    current = request.current
    if current and current.state == "paused" and current.starts_at <= request.at:  # the withdrawal ended that pause
        pauses.end_pause(connection, user_id, current, request.at)
    period = Period(request.at, local(consent_date, zone))
    pauses.add_closed_pause(connection, user_id, period)
    pauses.delete_posts_in(connection, user_id, period)
    return request.record(state, f"from {stamp(request.at)} until the later consent of {consent_date}, which stands")


def set_state(
    database: Database, settings: Settings, user: str, state: Halt | None, actor: Actor, since: datetime | None = None
) -> str:
    """Pause or withdraw `user`, or resume them if `state` is None, as of `since` or now. Return a summary."""
    if since and since > actor.at + MAX_SKEW:
        raise InputError(f"--since must not be in the future; got {stamp(since)}.")
    with database.write() as connection:
        user_id, person = users.locked_id(connection, user), users.enrolment(connection, user)
        current = pauses.get_open_pause(connection, user_id)
        at = since or clock_guard.get_trusted_time(connection, actor.at)
        request = _Request(connection, user_id, person, current, at, bool(since), actor)
        if not state:
            summary = _resume(request)
        elif since:
            summary = _backdate(request, state, person.get_zone(settings.timezone))
        else:
            summary = _halt(request, state)
    if state == "withdrawn":
        archive.sweep(database, settings)
    return summary or (f"unchanged ({current.state} since {stamp(current.starts_at)})" if current else "unchanged")
