"""Single facts about the service, by name."""

from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from monitor.store import dialects
from monitor.store.tables import marks

ERASURE = "erasure "  # starts a mark that stays until an erased person's files are clean too


def get(connection: Connection, name: str) -> str | None:
    found: str | None = connection.scalar(select(marks.c.value).where(marks.c.name == name))
    return found


def get_time(connection: Connection, name: str) -> datetime | None:
    return datetime.fromisoformat(value) if (value := get(connection, name)) else None


def put(connection: Connection, name: str, value: str) -> bool:
    """Returns whether the value is new. Of several processes that put the same one, just one is told so."""
    if dialects.insert_new(connection, marks, [{"name": name, "value": value}]):
        return True
    return bool(
        connection.execute(update(marks).where(marks.c.name == name, marks.c.value != value), {"value": value}).rowcount
    )


def remove(connection: Connection, name: str) -> None:
    connection.execute(delete(marks).where(marks.c.name == name))


def starting(connection: Connection, prefix: str) -> dict[str, str]:
    return {row.name: row.value for row in connection.execute(select(marks).where(marks.c.name.startswith(prefix)))}
