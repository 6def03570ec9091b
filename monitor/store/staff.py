"""Staff members, and their sessions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from monitor.store.tables import sessions, staff


@dataclass(frozen=True, slots=True)
class Member:
    id: int
    name: str
    language: str = "en"
    on_call: bool = False
    operator: bool = False
    backup_id: int | None = None
    cover_id: int | None = None
    away_until: datetime | None = None
    channels: str | None = None  # encrypted
    channel_kinds: str | None = None
    password_hash: str | None = None
    invitation: str | None = None
    invited_at: datetime | None = None


def members(connection: Connection) -> list[Member]:
    return [Member(**row) for row in connection.execute(select(staff).order_by(staff.c.id)).mappings()]


def add(connection: Connection, name: str, language: str) -> int:
    values = {"name": name, "language": language, "on_call": False, "operator": False}
    staff_id: int = connection.execute(insert(staff).returning(staff.c.id), values).scalar_one()
    return staff_id


def change(connection: Connection, staff_id: int, **values: Any) -> None:
    if values:
        connection.execute(update(staff).where(staff.c.id == staff_id), values)


def remove(connection: Connection, staff_id: int) -> None:
    connection.execute(delete(staff).where(staff.c.id == staff_id))


def start_session(connection: Connection, staff_id: int, digest: str, now: datetime, until: datetime) -> None:
    connection.execute(delete(sessions).where(sessions.c.expires_at <= now))
    connection.execute(insert(sessions), {"digest": digest, "staff_id": staff_id, "expires_at": until})


def in_session(connection: Connection, digest: str, now: datetime) -> int | None:
    found: int | None = connection.scalar(
        select(sessions.c.staff_id).where(sessions.c.digest == digest, sessions.c.expires_at > now)
    )
    return found


def end_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == digest))


def end_sessions(connection: Connection, staff_id: int) -> None:
    connection.execute(delete(sessions).where(sessions.c.staff_id == staff_id))
