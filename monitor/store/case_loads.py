"""Which case worker has which users, and moving them to another."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, Select, func, literal, select, update

from monitor.store import assignments, superseded
from monitor.store.tables import UNRESOLVED, alerts, duties, users


def case_workers(connection: Connection) -> list[str]:
    """As the rosters spell them."""
    return list(connection.scalars(select(users.c.case_worker).where(users.c.case_worker.is_not(None)).distinct()))


def sizes(connection: Connection) -> dict[str, int]:
    query = select(users.c.case_worker, func.count().label("people")).group_by(users.c.case_worker)
    return {row.case_worker: row.people for row in connection.execute(query) if row.case_worker}


def hand_over(connection: Connection, user_ids: Select[int], now: datetime) -> None:
    """Reassign these users' alerts after a change of case worker. The next escalation pass sends the messages."""
    announce_at = func.coalesce(duties.c.announce_at, literal(now, duties.c.announce_at.type))
    connection.execute(update(duties).where(duties.c.user_id.in_(user_ids)).values(announce_at=announce_at))
    assignments.reset(connection, user_ids)
    moved_alerts = update(alerts).where(alerts.c.user_id.in_(user_ids), UNRESOLVED)
    connection.execute(moved_alerts.values(change_count=alerts.c.change_count + 1))


def reassign(connection: Connection, labels: Collection[str], to: str, now: datetime) -> list[int]:
    theirs = select(users.c.id).where(users.c.case_worker.in_(labels)).order_by(users.c.id)
    moved = list(connection.scalars(theirs.with_for_update(key_share=True)))
    hand_over(connection, theirs.order_by(None), now)
    connection.execute(update(duties).where(duties.c.case_worker.in_(labels)), {"announce_at": now, "case_worker": to})
    former = connection.execute(theirs.add_columns(users.c.case_worker))
    superseded.add_values(connection, [(row.id, "case_worker", row.case_worker) for row in former])
    connection.execute(update(users).where(users.c.case_worker.in_(labels)).values(case_worker=to))
    return moved
