"""Participants' Weibo tokens, and the invitations to grant one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, or_, select

from monitor.store.tables import accounts, users
from monitor.store.users import consenting


@dataclass(frozen=True, slots=True)
class Grant:
    account_id: int
    user: str
    user_id: int
    handle: str
    token_expires_at: datetime | None
    invitation: str | None
    invited_at: datetime | None


def _grants(connection: Connection, now: datetime, *which: Any) -> list[Grant]:
    query = select(accounts.c.id.label("account_id"), users.c.name.label("user"), *accounts.c[Grant.__slots__[2:]])
    query = query.join_from(accounts, users).where(accounts.c.platform == "weibo", consenting(now), *which)
    return [Grant(**row) for row in connection.execute(query.order_by(users.c.name)).mappings()]


def of_user(connection: Connection, user: str, now: datetime) -> Grant | None:
    return next(iter(_grants(connection, now, users.c.name == user)), None)


def invited(connection: Connection, invitation: str, now: datetime) -> Grant | None:
    return next(iter(_grants(connection, now, accounts.c.invitation == invitation)), None)


def lacking(connection: Connection, now: datetime, by: datetime) -> list[Grant]:
    """Those with no token that lasts beyond `by`."""
    return _grants(connection, now, or_(accounts.c.token.is_(None), accounts.c.token_expires_at <= by))
