"""Counts of a user's posts that will not be scored, for their case worker to acknowledge."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, select, update

from monitor.store import dialects
from monitor.store.tables import users
from monitor.store.tables.team import post_notices

Reason = Literal["erased", "paused", "withdrawn"]


@dataclass(frozen=True, slots=True)
class PostNotice:
    user_id: int
    reason: Reason
    post_count: int
    updated_at: datetime
    notified_id: int | None
    user: str
    case_worker: str | None


def _match_key(user_id: int, reason: Reason) -> ColumnElement[bool]:
    return (post_notices.c.user_id == user_id) & (post_notices.c.reason == reason)


def add(connection: Connection, user_id: int, reason: Reason, post_count: int, now: datetime) -> None:
    """Upsert the notice as unacknowledged. Counts accumulate for "erased"; any other `reason` replaces its count."""
    if not post_count:
        return
    values = {"updated_at": now, "notified_id": None, "is_acknowledged": False}
    key = {"user_id": user_id, "reason": reason}
    if not dialects.insert_new(connection, post_notices, [values | key | {"post_count": post_count}]):
        total = post_notices.c.post_count + post_count if reason == "erased" else post_count
        connection.execute(update(post_notices).where(_match_key(user_id, reason)).values(post_count=total, **values))


def remove(connection: Connection, user_id: int, reason: Reason) -> None:
    connection.execute(delete(post_notices).where(_match_key(user_id, reason)))


def count_posts(connection: Connection, user_id: int) -> dict[Reason, int]:
    query = select(*post_notices.c["reason", "post_count"]).where(post_notices.c.user_id == user_id)
    return {row.reason: row.post_count for row in connection.execute(query)}


def list_unacknowledged(connection: Connection, *, lock: bool = False) -> list[PostNotice]:
    """With `lock`, rows that another transaction holds are skipped."""
    query = select(*post_notices.c[PostNotice.__slots__[:-2]], *users.c["name", "case_worker"])
    query = query.join_from(post_notices, users).where(~post_notices.c.is_acknowledged).order_by(users.c.name)
    if lock:
        query = query.with_for_update(skip_locked=True, of=post_notices)
    return [PostNotice(*row) for row in connection.execute(query)]


def mark_notified(connection: Connection, notice: PostNotice, staff_id: int) -> None:
    connection.execute(update(post_notices).where(_match_key(notice.user_id, notice.reason)), {"notified_id": staff_id})


def acknowledge(connection: Connection, notice: PostNotice) -> None:
    """Does nothing if the stored count is no longer `notice.post_count`."""
    is_unchanged = _match_key(notice.user_id, notice.reason) & (post_notices.c.post_count == notice.post_count)
    connection.execute(update(post_notices).where(is_unchanged), {"is_acknowledged": True})
