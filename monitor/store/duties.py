"""What awaits an acknowledgement: each open alert, or the notice that replaces it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, case, delete, exists, func, literal, or_, select, update

from monitor.risk.rules import Priority
from monitor.store import dialects
from monitor.store.alert_search import Reach
from monitor.store.alerts import rank_priority
from monitor.store.tables import duties, users

CASE_WORKER = func.coalesce(users.c.case_worker, duties.c.case_worker)


@dataclass(frozen=True, slots=True)
class Duty:
    alert: int
    priority: Priority
    notice: str | None
    since: datetime
    announce_at: datetime | None
    escalate_at: datetime | None
    step: int
    holder: str | None
    case_worker: str | None


def _duties(*which: Any) -> Select[*tuple[Any, ...]]:
    query = select(*duties.c[Duty.__slots__[:-1]], CASE_WORKER).outerjoin_from(duties, users)
    return query.where(*which).order_by(rank_priority(duties.c.priority), duties.c.alert)


def announce(
    connection: Connection, alert: int, user_id: int, priority: str, notice: str | None, now: datetime
) -> None:
    """Upsert the row. An existing row keeps an earlier `announce_at`, and `escalate_at` unless `priority` changes."""
    values = {"priority": priority, "notice": notice}
    new_row = values | {"alert": alert, "user_id": user_id, "since": now, "announce_at": now, "step": 0}
    if not dialects.insert_new(connection, duties, [new_row]):
        announce_at = func.coalesce(duties.c.announce_at, literal(now, duties.c.announce_at.type))
        escalate_at = case((duties.c.priority == priority, duties.c.escalate_at))
        statement = update(duties).where(duties.c.alert == alert)
        connection.execute(statement.values(announce_at=announce_at, escalate_at=escalate_at, **values))


def change(connection: Connection, alert: int, **values: Any) -> None:
    connection.execute(update(duties).where(duties.c.alert == alert), values)


def end(connection: Connection, alert: int) -> bool:
    return bool(connection.execute(delete(duties).where(duties.c.alert == alert)).rowcount)


def has_future_times(connection: Connection, limit: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(or_(duties.c.since > limit, duties.c.announce_at > limit)))))


def clamp_times(connection: Connection, now: datetime) -> None:
    """Set each `since` and `announce_at` that a wrong clock put after `now` to `now`."""
    for column in duties.c["since", "announce_at"]:
        unlocked = select(duties.c.alert).where(column > now).with_for_update(skip_locked=True)
        connection.execute(update(duties).where(duties.c.alert.in_(unlocked)), {column.name: now})


def get_next_reminder(
    connection: Connection, holder: str, priority: str, now: datetime, latest: datetime | None
) -> datetime | None:
    """Return the next `escalate_at` of the holder's escalated duties of `priority`, at most `latest`."""
    query = select(func.min(duties.c.escalate_at)).where(duties.c.holder == holder, duties.c.priority == priority)
    reminder_at: datetime | None = connection.scalar(query.where(duties.c.step > 0, duties.c.escalate_at > now))
    return min(reminder_at, latest) if reminder_at and latest else latest


def waiting(connection: Connection) -> list[Duty]:
    return [Duty(*row) for row in connection.execute(_duties())]


def of_erased(connection: Connection, reach: Reach | None = None) -> list[Duty]:
    """The notices whose alerts went with their users."""
    which = [CASE_WORKER.in_(reach.case_workers) | reach.escalated(duties.c.alert)] if reach else []
    return [Duty(*row) for row in connection.execute(_duties(duties.c.user_id.is_(None), *which))]
