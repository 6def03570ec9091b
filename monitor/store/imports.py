"""Imports in progress. A user's depression alert waits for them."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, exists, select, update

from monitor.clock import is_due
from monitor.store import dialects
from monitor.store.tables import accounts, imports, users
from monitor.store.users import mark_due

HOLD = timedelta(seconds=60)  # how long a dead import can delay a depression alert


def hold(connection: Connection, token: str, user_ids: Collection[int], until: datetime) -> None:
    held = connection.scalars(
        select(imports.c.user_id).where(imports.c.token == token, imports.c.user_id.in_(user_ids))
    )
    rows = [{"user_id": user_id, "token": token, "expires_at": until} for user_id in set(user_ids) - set(held)]
    dialects.insert_many(connection, imports, rows)


def renew(connection: Connection, token: str, until: datetime) -> None:
    connection.execute(update(imports).where(imports.c.token == token).values(expires_at=until))


def finish(connection: Connection, token: str) -> None:
    mark_due(connection, users.c.id.in_(select(imports.c.user_id).where(imports.c.token == token)))
    connection.execute(delete(imports).where(imports.c.token == token))


def abandoned(connection: Connection, now: datetime) -> list[str]:
    return list(connection.scalars(select(imports.c.token).where(is_due(imports.c.expires_at, now, HOLD)).distinct()))


def running(connection: Connection, now: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(~is_due(imports.c.expires_at, now, HOLD)))))


def list_paused_user_ids(connection: Connection) -> set[int]:
    return set(connection.scalars(select(users.c.id).where(users.c.halted == "paused")))


def list_consent_states(connection: Connection) -> list[tuple[object, ...]]:
    """Return what decides whether a row is accepted: each account, with its user's latest consent and state."""
    query = select(accounts.c.id, *users.c["starts_at", "ends_at", "halted"]).join_from(accounts, users)
    return [tuple(row) for row in connection.execute(query.order_by(accounts.c.id))]
