"""Each unresolved alert's assignee, and the grants that let members other than its case worker open it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    ScalarSelect,
    Select,
    delete,
    exists,
    false,
    func,
    insert,
    or_,
    select,
    update,
)

from monitor.risk.rules import Priority
from monitor.store import dialects
from monitor.store.tables import UNRESOLVED, alerts, contacts, duties, staff, users
from monitor.store.tables.team import assignments

Basis = Literal["first contact", "escalated", "acknowledged"]
Grants = Mapping[int, datetime | None]  # expiry time by staff id


@dataclass(frozen=True, slots=True)
class Assignment:
    basis: Basis
    owner_id: int | None  # the assignee, or the absent member whom the assignee covers
    assignee_id: int | None
    notified_id: int | None  # the last assignee who was sent a message or acknowledged
    first_contact_id: int | None


UNASSIGNED = Assignment("first contact", None, None, None, None)


@dataclass(frozen=True, slots=True)
class Case:
    """An unresolved alert, or the notice that outlives an erased user's alert."""

    alert: int
    user_id: int | None
    case_worker: str | None
    priority: Priority
    is_acute: bool
    acknowledged_at: datetime | None
    notice: str | None
    waiting_since: datetime | None  # None unless it awaits an acknowledgement
    announce_at: datetime | None
    escalate_at: datetime | None
    escalation_count: int | None
    assignment: Assignment | None

    @property
    def is_immediate(self) -> bool:
        """Whether it gets a message of its own, rather than a line in the digest."""
        return self.priority != "routine" or bool(self.notice)


def select_assignee_name(alert_id: ColumnElement[Any]) -> ScalarSelect[Any]:
    query = select(staff.c.name).join_from(assignments, staff, assignments.c.assignee_id == staff.c.id)
    return query.where(assignments.c.alert == alert_id).scalar_subquery()


def list_cases(connection: Connection, alert_ids: Collection[int] | None = None) -> list[Case]:
    unresolved, waiting = select(alerts.c.id.label("alert")).where(UNRESOLVED), select(duties.c.alert)
    if alert_ids is not None:
        unresolved = unresolved.where(dialects.among(connection, alerts.c.id, alert_ids))
        waiting = waiting.where(dialects.among(connection, duties.c.alert, alert_ids))
    ids = unresolved.union(waiting).subquery()
    query = select(
        ids.c.alert,
        alerts.c.user_id,
        func.coalesce(users.c.case_worker, duties.c.case_worker),
        func.coalesce(duties.c.priority, alerts.c.priority),
        func.coalesce(alerts.c.acute, false()),
        alerts.c.acknowledged_at,
        *duties.c["notice", "since", "announce_at", "escalate_at", "step"],
        *assignments.c[Assignment.__slots__],
    ).select_from(
        ids.outerjoin(alerts, alerts.c.id == ids.c.alert)
        .outerjoin(users, users.c.id == alerts.c.user_id)
        .outerjoin(duties, duties.c.alert == ids.c.alert)
        .outerjoin(assignments, assignments.c.alert == ids.c.alert)
    )
    offset, cases = len(Case.__slots__) - 1, []
    for row in connection.execute(query.order_by(ids.c.alert)):
        values: list[Any] = [*row[:offset], Assignment(*row[offset:]) if row.basis else None]
        cases.append(Case(*values))
    return cases


def lock_cases(connection: Connection, cases: Collection[Case]) -> list[Case]:
    """Lock each case's duty row, or else its user's row, and reread it. Rows that are already locked are skipped."""

    def lock_rows(column: ColumnElement[Any], keys: Collection[int]) -> set[int]:
        query = select(column).where(dialects.among(connection, column, keys))
        return set(connection.scalars(query.with_for_update(skip_locked=True, key_share=True)))

    if not cases:
        return []
    user_ids = lock_rows(users.c.id, [case.user_id for case in cases if case.user_id and not case.waiting_since])
    alert_ids = lock_rows(duties.c.alert, [case.alert for case in cases if case.waiting_since])
    alert_ids |= {case.alert for case in cases if not case.waiting_since and case.user_id in user_ids}
    return list_cases(connection, alert_ids)


def save(connection: Connection, alert_id: int, assignment: Assignment) -> None:
    values = asdict(assignment)
    if not connection.execute(update(assignments).where(assignments.c.alert == alert_id), values).rowcount:
        connection.execute(insert(assignments), values | {"alert": alert_id})


def record_acknowledgement(connection: Connection, alert_id: int, staff_name: str) -> None:
    """Make `staff_name` the assignee; a stand-in keeps the owner. A system account changes nothing."""
    if not (staff_id := connection.scalar(select(staff.c.id).where(staff.c.name == staff_name))):
        return
    stored = connection.execute(select(assignments).where(assignments.c.alert == alert_id)).first()
    owner_id = stored.owner_id if stored and stored.assignee_id == staff_id else staff_id
    first_contact_id = stored.first_contact_id if stored else None
    save(connection, alert_id, Assignment("acknowledged", owner_id, staff_id, staff_id, first_contact_id))


def reset(connection: Connection, user_ids: Select[int]) -> None:
    """Clear the assignees and grants of these users' unresolved alerts, except alerts that are escalating."""
    is_escalating = exists().where(duties.c.alert == alerts.c.id, duties.c.step > 0)
    alert_ids = select(alerts.c.id).where(alerts.c.user_id.in_(user_ids), UNRESOLVED, ~is_escalating)
    cleared = asdict(UNASSIGNED)
    connection.execute(update(assignments).where(assignments.c.alert.in_(alert_ids)), cleared)
    connection.execute(delete(contacts).where(contacts.c.alert.in_(alert_ids)))


def list_grants(connection: Connection) -> dict[int, dict[int, datetime | None]]:
    """Return the `Grants` of each alert id."""
    grants: dict[int, dict[int, datetime | None]] = defaultdict(dict)
    for row in connection.execute(select(contacts)):
        grants[row.alert][row.staff_id] = row.expires_at
    return grants


def replace_grants(connection: Connection, alert_id: int, grants: Grants) -> None:
    connection.execute(delete(contacts).where(contacts.c.alert == alert_id))
    rows = [{"alert": alert_id, "staff_id": staff_id, "expires_at": expiry} for staff_id, expiry in grants.items()]
    dialects.insert_new(connection, contacts, rows)


def add_grants(connection: Connection, pairs: set[tuple[int, int]]) -> None:
    """Grant access for each (staff id, alert id) in `pairs`."""
    dialects.insert_new(connection, contacts, [{"staff_id": member, "alert": alert} for member, alert in sorted(pairs)])


def delete_finished(connection: Connection, resolved_before: datetime) -> None:
    """Delete the grants and assignments of alerts that were erased, or resolved before `resolved_before`."""
    for table in (contacts, assignments):
        is_recent = or_(UNRESOLVED, alerts.c.resolved_at >= resolved_before)
        has_alert = exists().where(alerts.c.id == table.c.alert, is_recent)
        connection.execute(delete(table).where(~has_alert, ~exists().where(duties.c.alert == table.c.alert)))
