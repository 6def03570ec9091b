"""Turns what awaits an acknowledgement into messages: to its assignee at once, and then to the next contact."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.clock import MAX_SKEW, is_due
from monitor.notify import assignment, overdue, unscored
from monitor.notify import rota as rotas
from monitor.notify.mailing import Mailing
from monitor.notify.rota import Rota
from monitor.settings import Settings
from monitor.store import assignments, dialects, duties, imports, post_notices, queue
from monitor.store.assignments import Case
from monitor.store.database import Database
from monitor.store.post_notices import PostNotice
from monitor.store.staff import Member

GATHER = timedelta(minutes=1)  # the longest that an alert waits for others to open with it


def _get_elapsed_due_time(
    case: Case, stored_at: datetime | None, max_interval: timedelta, settings: Settings, now: datetime
) -> datetime | None:
    """Return when `stored_at` became due, or None if it has not. Only a time that can be right is deferred."""
    if stored_at is None or not is_due(stored_at, now, max_interval):
        return None
    if stored_at > now or case.notice:
        return stored_at
    due_at = overdue.get_send_time(case.priority, stored_at, settings)
    return due_at if due_at <= now else None


def _get_due_times(case: Case, settings: Settings, now: datetime) -> tuple[datetime | None, datetime | None]:
    """Return when the announcement and the escalation of `case` became due."""
    timeout = overdue.get_acknowledgement_timeout(case.priority, settings)
    return (
        _get_elapsed_due_time(case, case.announce_at and min(case.announce_at, now), timedelta(), settings, now),
        _get_elapsed_due_time(case, case.escalate_at, timeout, settings, now),
    )


def _advance_case(connection: Connection, case: Case, mailing: Mailing, settings: Settings) -> None:
    rota, now = mailing.rota, mailing.rota.now
    is_escalating = bool(_get_due_times(case, settings, now)[1])
    resolved = assignment.resolve_assignment(rota, case, escalate=is_escalating)
    if not (assignee := rota.members.get(resolved.assignee_id or 0)):
        duties.change(connection, case.alert, announce_at=None, escalate_at=None, holder=None)
        return
    escalate_at = None
    if case.priority != "routine":
        timeout = overdue.get_acknowledgement_timeout(case.priority, settings)
        escalate_at = now + timeout if is_escalating else case.escalate_at or now + timeout
    if is_escalating and assignee == assignment.get_route(rota, case)[-1].member:
        # Align the last contact's reminders, so that they share one message.
        escalate_at = duties.get_next_reminder(connection, assignee.name, case.priority, now, escalate_at)
    step = (case.escalation_count or 0) + is_escalating
    duties.change(connection, case.alert, announce_at=None, escalate_at=escalate_at, step=step, holder=assignee.name)
    if not case.is_immediate:
        return
    mailing.tell_assignee(connection, case, resolved, "escalated" if is_escalating else "new")
    if case.announce_at:
        for member in rota.chain(case.case_worker)[:1]:
            mailing.tell(member, case, "new")


def _find_unsent_notices(
    connection: Connection, rota: Rota, settings: Settings, *, lock: bool = False
) -> list[tuple[PostNotice, list[Member]]]:
    """Return each notice whose last recipient has not been told, with its recipients."""
    return [
        (notice, recipients)
        for notice in post_notices.list_unacknowledged(connection, lock=lock)
        if (recipients := unscored.list_recipients(rota, notice, settings))
        and recipients[-1].channels
        and recipients[-1].id != notice.notified_id
    ]


def _has_work(connection: Connection, settings: Settings, now: datetime) -> bool:
    """While posts are being imported or scored, new alerts wait up to GATHER to share a message."""
    rota, cases = rotas.load(connection, now), assignments.list_cases(connection)
    due_times = [due_at for case in cases for due_at in _get_due_times(case, settings, now) if due_at]
    if due_times and timedelta() <= now - min(due_times) < GATHER:
        is_busy = imports.running(connection, now) or queue.is_busy(connection, now)
        return not is_busy
    return bool(
        due_times or assignment.find_stale(connection, rota, cases) or _find_unsent_notices(connection, rota, settings)
    )


def escalate(database: Database, settings: Settings, now: datetime) -> None:
    with database.read() as connection:
        has_future_duties = duties.has_future_times(connection, now + MAX_SKEW)
        if not has_future_duties and not _has_work(connection, settings, now):
            return
    with database.write() as connection:
        dialects.lock_administration(connection)  # the staff must not change meanwhile
        if has_future_duties:
            duties.clamp_times(connection, now)
        mailing = Mailing(rotas.load(connection, now), "alerts")
        assignment.reconcile(connection, mailing.rota)
        due = [case for case in assignments.list_cases(connection) if any(_get_due_times(case, settings, now))]
        for case in assignments.lock_cases(connection, due):
            with assignment.isolate_failure(connection, case):
                _advance_case(connection, case, mailing, settings)
        for notice, recipients in _find_unsent_notices(connection, mailing.rota, settings, lock=True):
            for member in recipients:
                mailing.add_count(member, "unscored", notice.post_count)
            post_notices.mark_notified(connection, notice, recipients[-1].id)
        mailing.send(connection)
