"""The values that each user's enrolment fields have had, by which an outdated roster is recognised."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, select

from monitor.store import dialects
from monitor.store.tables import users
from monitor.store.tables.participants import superseded_values

History = dict[str, set[str]]  # values by field; a date is in ISO 8601


def add_values(connection: Connection, entries: Iterable[tuple[int, str, object]]) -> None:
    """Insert (user_id, field, value) entries, except those whose value is None."""
    rows = [{"user_id": user_id, "field": field, "value": str(value)} for user_id, field, value in entries if value]
    dialects.insert_new(connection, superseded_values, rows)


def delete_values(connection: Connection, user_id: int, fields: Collection[str]) -> None:
    conditions = (superseded_values.c.user_id == user_id, superseded_values.c.field.in_(fields))
    connection.execute(delete(superseded_values).where(*conditions))


def get_histories(connection: Connection, names: Collection[str]) -> defaultdict[str, History]:
    """Return the history of each user in `names`. A missing user or field reads as empty."""
    query = select(users.c.name, *superseded_values.c["field", "value"]).join_from(users, superseded_values)
    histories = defaultdict[str, History](lambda: defaultdict(set))
    for name, field, value in connection.execute(query.where(users.c.name.in_(names))):
        histories[name][field].add(value)
    return histories
