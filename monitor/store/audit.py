"""Who did what. A row never holds post text, and loses all that points to a user when they are erased."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap

from sqlalchemy import Connection, func, select

from monitor.store import dialects
from monitor.store.tables import audit, users

PAGE = 1000


@dataclass(frozen=True, slots=True)
class Actor:
    """A staff member, or the system account that runs a command."""

    name: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Subject:
    user_id: int | None = None
    alert: int | None = None
    version: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    at_utc: datetime
    actor: str
    action: str
    user: str | None
    alert: int | None
    detail: str | None


def record(
    connection: Connection,
    actor: Actor,
    action: str,
    subjects: Iterable[Subject] = (Subject(),),
    detail: str | None = None,
) -> None:
    listed = list(subjects)
    for page in (listed[start : start + PAGE] for start in range(0, len(listed), PAGE)):
        named = select(users.c.id).where(users.c.id.in_({subject.user_id for subject in page})).order_by(users.c.id)
        standing = {None, *connection.scalars(named.with_for_update(read=True, key_share=True))}
        common = {"at": actor.at, "actor": actor.name, "action": action, "detail": detail}
        kept = (subject if subject.user_id in standing else Subject() for subject in page)  # erased meanwhile
        rows = [common | {"user_id": s.user_id, "alert": s.alert, "version": s.version} for s in kept]
        dialects.insert_many(connection, audit, rows)


def describe_change(field: str, old: object, new: object) -> str:
    return f"{field}: {'(none)' if old is None else old} → {'(none)' if new is None else new}"


def version_seen(connection: Connection, actor: str, alert: int) -> int | None:
    query = select(func.max(audit.c.version)).where(audit.c.alert == alert, audit.c.actor == actor)
    version: int | None = connection.scalar(query)
    return version


def entries(
    connection: Connection, *, user: str | None = None, actor: str | None = None, since: datetime | None = None
) -> Iterator[Entry]:
    query = select(*audit.c["at", "actor", "action"], users.c.name, *audit.c["alert", "detail"]).outerjoin_from(
        audit, users
    )
    which = [column == value for column, value in ((users.c.name, user), (audit.c.actor, actor)) if value is not None]
    which += [audit.c.at >= since] if since else []
    rows = connection.execute(query.where(*which).order_by(audit.c.id).execution_options(yield_per=PAGE))
    return starmap(Entry, rows)
