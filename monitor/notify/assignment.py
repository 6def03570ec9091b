"""Decides each unresolved alert's assignee, and hands the alert over when that changes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor import logs
from monitor.clock import is_due
from monitor.notify.rota import Contact, Rota
from monitor.store import alerts, assignments, duties
from monitor.store.assignments import UNASSIGNED, Assignment, Case, Grants

HANDED_OVER = "handed over"
GRACE_PERIOD = timedelta(hours=1)  # in which an outgoing assignee can still save a note


def get_route(rota: Rota, case: Case) -> Sequence[Contact]:
    """Return the escalation order of `case`. An acknowledger from outside the case worker's chain comes first."""
    route, stored = rota.get_route(case.case_worker), case.assignment or UNASSIGNED
    owner = rota.members.get(stored.owner_id or 0)
    member = rota.standing_in(owner) if owner and stored.basis == "acknowledged" else None
    if not owner or not member or any(contact.member == member for contact in route):
        return route
    needs_message = case.waiting_since or member.id != stored.notified_id
    if needs_message and not member.channels and any(contact.member.channels for contact in route):
        return route
    return [Contact(owner, member), *route]


def resolve_assignment(rota: Rota, case: Case, *, escalate: bool = False) -> Assignment:
    """Decide the assignee of `case`. The pages, the messages and the report all use this result.

    It is the member who acknowledged the alert or to whom it escalated, or their stand-in. If that member cannot take
    it, it is the first contact. With `escalate`, it is the next contact after that; the last contact repeats.
    """
    if not (route := get_route(rota, case)):
        return UNASSIGNED
    stored = case.assignment or UNASSIGNED
    basis, index = UNASSIGNED.basis, 0
    if stored.basis != "first contact" and (owner := rota.members.get(stored.owner_id or 0)):
        members = [contact.member for contact in route]
        if (member := rota.standing_in(owner)) in members:
            basis, index = stored.basis, members.index(member)
    if escalate:
        basis, index = "escalated", min(index + 1, len(route) - 1)
    first_contact_id = next((member.id for member in rota.chain(case.case_worker)), None)
    return Assignment(basis, route[index].owner.id, route[index].member.id, stored.notified_id, first_contact_id)


def _resolve_grants(rota: Rota, case: Case, resolved: Assignment, grants: Grants) -> Grants:
    """The assignee has access, other contacts keep theirs, and an outgoing assignee's expires after GRACE_PERIOD."""
    contact_ids = {contact.member.id for contact in get_route(rota, case)}
    kept: dict[int, datetime | None] = {}
    for staff_id, expires_at in grants.items():
        if staff_id in contact_ids:
            kept[staff_id] = None
        elif case.assignment and staff_id == case.assignment.assignee_id:
            kept[staff_id] = rota.now + GRACE_PERIOD
        elif expires_at and not is_due(expires_at, rota.now, GRACE_PERIOD):
            kept[staff_id] = expires_at
    if resolved.assignee_id and rota.members[resolved.assignee_id] != rota.named(case.case_worker):
        kept[resolved.assignee_id] = None
    return kept


def needs_notification(rota: Rota, assignment: Assignment) -> bool:
    assignee = rota.members.get(assignment.assignee_id or 0)
    return bool(assignee and assignee.channels and assignee.id != assignment.notified_id)


def _needs_announcement(rota: Rota, case: Case, resolved: Assignment) -> bool:
    if case.announce_at or not case.waiting_since or not case.is_immediate:
        return False
    previous_id = (case.assignment or UNASSIGNED).first_contact_id
    return needs_notification(rota, resolved) or previous_id not in (None, resolved.first_contact_id)


def _is_stale(rota: Rota, case: Case, grants: Grants) -> bool:
    resolved = resolve_assignment(rota, case)
    return (
        resolved != (case.assignment or UNASSIGNED)
        or _resolve_grants(rota, case, resolved, grants) != grants
        or _needs_announcement(rota, case, resolved)
    )


def _update_case(connection: Connection, rota: Rota, case: Case, grants: Grants) -> None:
    resolved = resolve_assignment(rota, case)
    assignments.save(connection, case.alert, resolved)
    if (new_grants := _resolve_grants(rota, case, resolved, grants)) != grants:
        assignments.replace_grants(connection, case.alert, new_grants)
    if _needs_announcement(rota, case, resolved):
        duties.change(connection, case.alert, announce_at=rota.now)
    assignee = rota.members.get(resolved.assignee_id or 0)
    if case.user_id and assignee and case.assignment and case.assignment.assignee_id != assignee.id:
        alerts.add_step(connection, case.alert, rota.now, HANDED_OVER, note=assignee.name)
        if not case.waiting_since and case.is_immediate:
            alerts.change(connection, case.alert, rota.now, state="open")
            duties.announce(connection, case.alert, case.user_id, case.priority, None, rota.now)


@contextmanager
def isolate_failure(connection: Connection, case: Case) -> Iterator[None]:
    """Roll back to a savepoint and log if the block raises. The next pass retries `case`."""
    with logs.failures_logged("alert_routing_failed", alert=case.alert), connection.begin_nested():
        yield


def find_stale(connection: Connection, rota: Rota, cases: Sequence[Case]) -> list[Case]:
    grants = assignments.list_grants(connection)
    return [case for case in cases if _is_stale(rota, case, grants.get(case.alert, {}))]


def reconcile(connection: Connection, rota: Rota) -> None:
    """Store each assignee and grant that `rota` implies. The caller holds the administration lock."""
    stale = assignments.lock_cases(connection, find_stale(connection, rota, assignments.list_cases(connection)))
    grants = assignments.list_grants(connection)
    for case in stale:
        with isolate_failure(connection, case):
            _update_case(connection, rota, case, grants.get(case.alert, {}))


def mark_notified(connection: Connection, rota: Rota, case: Case, assignment: Assignment) -> None:
    if needs_notification(rota, assignment):
        assignment = replace(assignment, notified_id=assignment.assignee_id)
    if assignment != case.assignment:
        assignments.save(connection, case.alert, assignment)
