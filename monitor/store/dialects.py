"""All that differs between SQLite and PostgreSQL."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from itertools import chain, tee
from operator import itemgetter
from pathlib import Path
from typing import Any

from sqlalchemy import (
    JSON,
    URL,
    ColumnElement,
    Connection,
    Engine,
    Subquery,
    Table,
    cast,
    create_engine,
    event,
    func,
    literal,
    select,
    text,
)

from monitor.errors import StoreError
from monitor.store.tables.base import Instant

BUSY_SECONDS = 60
OVERFLOW = 30  # connections beyond the pool: one for each of the daemon's threads
ADMINISTRATION_LOCK, KEY_LOCK = 0x6D6F6E69, 0x6B6579


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `begin` starts transactions, not the driver
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # a new file's switch to WAL ignores the busy timeout
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")


def connect(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite" and url.database:
        path = Path(url.database)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing any handle on a database in use would drop this process's locks on it
            path.touch(mode=0o600)
        engine = create_engine(url, hide_parameters=True, max_overflow=OVERFLOW, connect_args={"timeout": BUSY_SECONDS})
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() in ("postgresql", "postgres"):
        timeouts = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
        query = {**timeouts, "client_encoding": "utf8", "application_name": "monitor", **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query)
        return create_engine(url, hide_parameters=True, max_overflow=OVERFLOW, pool_pre_ping=True)
    raise StoreError("MONITOR_DATABASE_URL must start with postgresql://, or be sqlite:/// and a file's path.")


def begin(connection: Connection, *, write: bool) -> None:
    """SQLite has no row locks, so its writers take turns from their first statement on."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")


def lock_administration(connection: Connection) -> None:
    """Until the transaction ends, no other process migrates, enrols or changes a threshold."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(ADMINISTRATION_LOCK)))


def lock_key(connection: Connection, *, shared: bool) -> None:
    """Until the transaction ends. Users of the secret key share the lock, and its replacement excludes them."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(KEY_LOCK)))


def evict_frozen(connection: Connection, seconds: float) -> int:
    """End this service's sessions that hold locks while their process is silent. The server's own timeouts would
    miss one that fell silent in a COPY."""
    if connection.dialect.name != "postgresql":
        return 0
    frozen = text("""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE (datname, usename, application_name)
            = (current_database(), current_user, current_setting('application_name'))
        AND wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => :seconds)
        AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
    """)
    return sum(connection.scalars(frozen, {"seconds": seconds}))


def insert_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> int:
    """Insert the rows whose key is not there yet, and return how many those are."""
    insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert
    statement = insert(table).on_conflict_do_nothing().returning(*table.primary_key)
    return len(connection.execute(statement, rows).all()) if rows else 0


def driver_errors(engine: Engine) -> type[Exception]:
    error: type[Exception] = engine.dialect.loaded_dbapi.Error
    return error


def _format_sqlite_instant(value: datetime | None) -> str | None:
    """Return the text that SQLAlchemy stores for an Instant, without the cost of its format string."""
    return value.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00") if value else None


def _bound(connection: Connection, column: ColumnElement[Any], values: Iterable[Any]) -> Iterable[Any]:
    """As the driver takes them. A column often repeats one value, such as the present time."""
    if connection.dialect.name == "sqlite" and isinstance(column.type, Instant):
        return map(cache(_format_sqlite_instant), values)
    convert = column.type.dialect_impl(connection.dialect).bind_processor(connection.dialect)
    return map(cache(convert), values) if convert else values


def pairs(
    connection: Connection, key: ColumnElement[Any], value: ColumnElement[Any], given: Mapping[Any, Any]
) -> Subquery:
    """A table to join, whose columns `key` and `value` have the types of those two."""
    sent = literal(json.dumps(dict(zip(given, _bound(connection, value, given.values()), strict=True)), default=str))
    if connection.dialect.name == "sqlite":
        each = func.json_each(sent).table_valued("key", "value")
        return select(cast(each.c.key, key.type).label("key"), each.c.value).subquery()
    each = func.json_each_text(cast(sent, JSON)).table_valued("key", "value")
    return select(cast(each.c.key, key.type).label("key"), cast(each.c.value, value.type).label("value")).subquery()


def among(connection: Connection, column: ColumnElement[Any], values: Collection[str | int]) -> ColumnElement[bool]:
    """`in_` for thousands of values. One parameter is quicker to send and to plan, and has no limit."""
    sent = literal(json.dumps(list(values), ensure_ascii=False))
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(sent).table_valued("value").c.value))
    return column.in_(select(cast(func.json_array_elements_text(cast(sent, JSON)), column.type)))


def insert_many(connection: Connection, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    """Rows that all have the same keys and no JSON, by the fastest way there is.

    PostgreSQL stores the first while the later ones are still being made, so making them must not use the connection.
    """
    if (first := next(rest := iter(rows), None)) is None:
        return
    names, copies = list(first), tee(chain([first], rest), len(first))
    columns = [
        _bound(connection, table.c[name], map(itemgetter(name), copy)) for name, copy in zip(names, copies, strict=True)
    ]
    target = f"{table.name} ({', '.join(names)})"
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(names))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", list(zip(*columns, strict=True)))
        return
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for values in zip(*columns, strict=True):
            copy.write_row(values)


def purge(engine: Engine, *, rebuild: bool) -> bool:
    """Clear deleted rows out of SQLite's files. Returns False if a reader kept the log from being emptied."""
    if engine.dialect.name != "sqlite":
        return True
    with engine.connect() as connection:
        if rebuild:  # secure_delete leaves the copies that moving rows between pages made
            connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
