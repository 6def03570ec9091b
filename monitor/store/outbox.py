"""Messages to staff, until their channels have taken them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from monitor.clock import is_due
from monitor.store import dialects
from monitor.store.tables import outbox, staff

_IS_UNDELIVERABLE = outbox.c.due_at.is_not(None) & outbox.c.delivered_at.is_(None) & outbox.c.problem.is_not(None)
_IS_PAST_FAILURE = outbox.c.due_at.is_(None) & outbox.c.problem.is_not(None)


@dataclass(frozen=True, slots=True)
class Parcel:
    id: str
    staff_id: int
    message: dict[str, Any]
    created_at: datetime
    attempts: int
    reached: str
    delivered_at: datetime | None


def add(
    connection: Connection, staff_id: int, message: dict[str, Any], now: datetime, message_id: str | None = None
) -> None:
    """Skip `message` if `message_id` exists or an equal one is failing, so that a recovered channel gets one copy."""
    failing_messages = select(outbox.c.message).where(outbox.c.staff_id == staff_id, _IS_UNDELIVERABLE)
    if message not in connection.scalars(failing_messages).all():
        values = {"id": message_id or uuid4().hex, "staff_id": staff_id, "message": message, "reached": ""}
        dialects.insert_new(connection, outbox, [values | {"attempts": 0, "created_at": now, "due_at": now}])


def _is_due(by: datetime, max_delay: timedelta) -> ColumnElement[bool]:
    """A first attempt is due by any clock."""
    return outbox.c.due_at.is_not(None) & ((outbox.c.attempts == 0) | is_due(outbox.c.due_at, by, max_delay))


def any_due(connection: Connection, by: datetime, max_delay: timedelta) -> bool:
    return bool(connection.scalar(select(exists().where(_is_due(by, max_delay)))))


def lease(connection: Connection, by: datetime, max_delay: timedelta, until: datetime) -> Parcel | None:
    """Those that were never tried go first, so that a dead channel holds up no other."""
    query = select(*outbox.c[Parcel.__slots__]).where(_is_due(by, max_delay))
    query = query.order_by(outbox.c.attempts, outbox.c.created_at).limit(1)
    if row := connection.execute(query.with_for_update(skip_locked=True)).first():
        change(connection, row.id, due_at=until, attempts=row.attempts + 1)
    return Parcel(*row) if row else None


def list_unreachable(connection: Connection) -> set[int]:
    """Return the ids of members with a failing message that none of their channels has accepted."""
    return set(connection.scalars(select(outbox.c.staff_id).where(_IS_UNDELIVERABLE)))


def change(connection: Connection, parcel_id: str, **values: Any) -> None:
    connection.execute(update(outbox).where(outbox.c.id == parcel_id), values)


def hurry(connection: Connection, staff_id: int, now: datetime) -> None:
    connection.execute(update(outbox).where(outbox.c.staff_id == staff_id, outbox.c.due_at > now), {"due_at": now})


def failing(connection: Connection) -> dict[str, int]:
    """For each member, how many messages a channel has refused and is still to take."""
    query = select(staff.c.name, func.count()).join_from(outbox, staff).group_by(staff.c.name).order_by(staff.c.name)
    rows = connection.execute(query.where(outbox.c.due_at.is_not(None), outbox.c.problem.is_not(None)))
    return {name: count for name, count in rows}  # noqa: C416 (a result has keys, which dict() would take)


def list_past_failures(connection: Connection) -> list[str]:
    """Return the names of members with a channel that failed on a message which is no longer retried."""
    has_failure = exists().where(outbox.c.staff_id == staff.c.id, _IS_PAST_FAILURE)
    query = select(staff.c.name).where(staff.c.channels.is_not(None), has_failure)
    return list(connection.scalars(query.order_by(staff.c.name)))


def clear_past_failures(connection: Connection, staff_id: int) -> None:
    """Call this when each of the member's channels has accepted a message, or when they were replaced."""
    connection.execute(update(outbox).where(outbox.c.staff_id == staff_id, _IS_PAST_FAILURE), {"problem": None})


def drop_finished(connection: Connection, before: datetime) -> None:
    connection.execute(delete(outbox).where(outbox.c.due_at.is_(None), outbox.c.created_at < before))
