"""Pauses and withdrawals. Each is an interval that no consent covers; a halted user has exactly one open interval."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from monitor.clock import LONG_AGO
from monitor.consent import Halt, Period
from monitor.store import dialects, post_notices
from monitor.store.tables import accounts, evidence, pauses, posts, queue, users


@dataclass(frozen=True, slots=True)
class OpenPause:
    state: Halt
    starts_at: datetime


def _match_open(user_id: int) -> ColumnElement[bool]:
    return (pauses.c.user_id == user_id) & pauses.c.ends_at.is_(None)


def get_open_pause(connection: Connection, user_id: int) -> OpenPause | None:
    query = select(users.c.halted, pauses.c.starts_at).join_from(users, pauses).where(_match_open(user_id))
    row = connection.execute(query).first()
    return OpenPause(*row) if row else None


def has_pause_starting_at(connection: Connection, user_id: int, starts_at: datetime) -> bool:
    """Compare to the second, which is the precision that the commands print."""
    in_second = (pauses.c.starts_at >= starts_at, pauses.c.starts_at < starts_at + timedelta(seconds=1))
    return bool(connection.scalar(select(exists().where(pauses.c.user_id == user_id, *in_second))))


def end_pause(connection: Connection, user_id: int, pause: OpenPause, ends_at: datetime) -> None:
    connection.execute(update(pauses).where(_match_open(user_id)), {"ends_at": max(ends_at, pause.starts_at)})
    connection.execute(update(users).where(users.c.id == user_id), {"halted": None, "due_at": LONG_AGO})
    post_notices.remove(connection, user_id, pause.state)


def start_pause(connection: Connection, user_id: int, pause: OpenPause) -> None:
    """Halt the user. An open interval of theirs is replaced, so call `end_pause` first to keep it."""
    has_same_start = (pauses.c.user_id == user_id) & (pauses.c.starts_at == pause.starts_at)
    connection.execute(delete(pauses).where(has_same_start | _match_open(user_id)))
    connection.execute(insert(pauses), {"user_id": user_id, "starts_at": pause.starts_at})
    connection.execute(update(users).where(users.c.id == user_id), {"halted": pause.state, "due_at": LONG_AGO})
    if pause.state == "withdrawn":
        cleared = dict.fromkeys(("token", "token_expires_at", "invitation", "invited_at"))
        connection.execute(update(accounts).where(accounts.c.user_id == user_id), cleared)


def add_closed_pause(connection: Connection, user_id: int, period: Period) -> None:
    row = {"user_id": user_id, "starts_at": period.starts_at, "ends_at": period.ends_at}
    dialects.insert_new(connection, pauses, [row])
    connection.execute(update(users).where(users.c.id == user_id), {"due_at": LONG_AGO})


def delete_posts_in(connection: Connection, user_id: int, period: Period) -> None:
    """Delete the user's posts that were created in `period`, except an alert's evidence."""
    in_period = (posts.c.created_at >= period.starts_at, posts.c.created_at < period.ends_at)
    is_evidence = exists().where(evidence.c.post == posts.c.id)
    connection.execute(delete(posts).where(posts.c.user_id == user_id, *in_period, ~is_evidence))


def count_unscored_posts(connection: Connection, user_id: int) -> int:
    return connection.execute(select(func.count()).where(queue.c.user_id == user_id, queue.c.fresh)).scalar_one()
