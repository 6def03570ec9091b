"""The daily digest: waiting alerts that are not urgent, alerts with no outcome, unscored posts and unseen people."""

from collections import Counter
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.clock import MAX_SKEW, is_due, last_due
from monitor.coverage import coverage
from monitor.notify import assignment, overdue, unscored
from monitor.notify import rota as rotas
from monitor.notify.mailing import Mailing
from monitor.settings import Settings
from monitor.store import assignments, dialects, marks, overview, post_notices
from monitor.store.assignments import Case
from monitor.store.database import Database

MARK = "digest"
CHASE_AFTER = timedelta(hours=12)


def _add_case(connection: Connection, mailing: Mailing, case: Case, *, is_locked: bool) -> None:
    """`is_locked` is true if the assignee has yet to be notified, and the case's row is locked to record that."""
    rota, now = mailing.rota, mailing.rota.now
    if case.waiting_since and (case.priority == "urgent" or (case.is_immediate and case.announce_at)):
        return  # escalation sends these
    since = case.waiting_since or case.acknowledged_at or now
    reason = "waiting" if case.waiting_since else "unfinished"
    resolved = assignment.resolve_assignment(rota, case)
    if is_locked:
        mailing.tell_assignee(connection, case, resolved, reason)
    if case.waiting_since or is_due(since + CHASE_AFTER, now, CHASE_AFTER):
        contacts = rota.chain(case.case_worker)[: 1 + max((now - since) // overdue.ROUTINE, 0)]
        for member in filter(None, [*contacts, rota.members.get(resolved.assignee_id or 0)]):
            mailing.tell(member, case, reason)


def send_if_due(database: Database, settings: Settings, now: datetime) -> None:
    """A mark later than today's was written under a wrong clock, unless it is within MAX_SKEW."""
    day, latest_day = (
        last_due(settings.digest_time, settings.timezone, instant).isoformat() for instant in (now, now + MAX_SKEW)
    )
    with database.read() as connection:
        rota = rotas.load(connection, now)
        if marks.get(connection, MARK) in (day, latest_day) or not any(one.channels for one in rota.members.values()):
            return
        everyone = overview.sights(connection, now)
        unseen = Counter(user.case_worker for user in everyone if coverage(user, settings, now).is_poor)
    with database.write() as connection:
        dialects.lock_administration(connection)
        if not marks.put(connection, MARK, day):
            return
        mailing = Mailing(rota := rotas.load(connection, now), "digest")
        assignment.reconcile(connection, rota)
        cases = assignments.list_cases(connection)
        unnotified = [
            case for case in cases if case.assignment and assignment.needs_notification(rota, case.assignment)
        ]
        locked = {case.alert: case for case in assignments.lock_cases(connection, unnotified)}
        for case in cases:
            with assignment.isolate_failure(connection, case):
                _add_case(connection, mailing, locked.get(case.alert, case), is_locked=case.alert in locked)
        for case_worker, count in unseen.items():
            for member in rota.chain(case_worker)[:1]:
                if rota.looks_after(member, case_worker):
                    mailing.add_count(member, "unseen", count)
        for notice in post_notices.list_unacknowledged(connection):
            for member in unscored.list_recipients(rota, notice, settings):
                mailing.add_count(member, "unscored", notice.post_count)
        mailing.send(connection)
