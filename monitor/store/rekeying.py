"""Replaces the secret key: with all that it protects after a leak, and without that after a loss."""

import json
from pathlib import Path
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, bindparam, delete, select, true, update

from monitor.sources.setbacks import EXPIRED
from monitor.store import audit, dialects, marks, tables
from monitor.store.database import Database
from monitor.store.vault import FINGERPRINT, RETIRED_HASH_KEYS, Key, compute_hash

IS_ERASURE_MARK = tables.marks.c.name.startswith(marks.ERASURE)
# Each encrypted column, and the rows in which it is encrypted.
SEALED_COLUMNS: tuple[tuple[Column[Any], ColumnElement[bool]], ...] = (
    (tables.accounts.c.token, true()),
    (tables.staff.c.channels, true()),
    (tables.marks.c.value, IS_ERASURE_MARK),
)


def _lock_key(connection: Connection) -> None:
    dialects.lock_administration(connection)
    dialects.lock_key(connection, shared=False)


def _reencrypt_columns(connection: Connection, old_key: Key, new_key: Key) -> None:
    for column, condition in SEALED_COLUMNS:
        (primary_key,) = column.table.primary_key
        rows = connection.execute(select(primary_key, column).where(condition, column != "").with_for_update())
        if values := [{"row": row, column.name: new_key.seal(old_key.unseal(sealed))} for row, sealed in rows]:
            connection.execute(update(column.table).where(primary_key == bindparam("row")), values)


def _rehash_tombstones(connection: Connection, hash_key: bytes) -> None:
    rows = connection.execute(delete(tables.tombstones).returning(tables.tombstones)).mappings().all()
    rehashed = ({**row, "digest": compute_hash(row["digest"], hash_key)} for row in rows)
    dialects.insert_many(connection, tables.tombstones, rehashed)


def rotate_key(database: Database, actor: audit.Actor) -> Path:
    """Encrypt and hash everything under a new key, end all sessions, and return the file that holds the key."""
    with database.write() as connection:
        _lock_key(connection)
        if not marks.get(connection, FINGERPRINT):
            database.vault.key(connection)
        old_key = database.vault.find_key(connection)
        new_key = Key(database.vault.create_pending_secret(old_key.secret))
        _reencrypt_columns(connection, old_key, new_key)
        _rehash_tombstones(connection, new_key.hash_keys[-1])
        marks.put(connection, RETIRED_HASH_KEYS, new_key.seal(json.dumps([key.hex() for key in old_key.hash_keys])))
        marks.put(connection, FINGERPRINT, new_key.fingerprint)
        connection.execute(delete(tables.sessions))
        audit.record(connection, actor, "key rotated")
    path = database.vault.promote_pending_secret()
    database.purge(rebuild=True)  # free pages hold ciphertext that the old key opens
    return path


def forget_key(database: Database, actor: audit.Actor) -> None:
    """Drop all that the lost key protected, and adopt the present key. A missing or short one is generated anew."""
    with database.write() as connection:
        _lock_key(connection)
        expired = {"token": None, "token_expires_at": None, "problem": EXPIRED}
        connection.execute(update(tables.accounts).where(tables.accounts.c.token.is_not(None)), expired)
        connection.execute(update(tables.staff), {"channels": None, "channel_kinds": None})
        connection.execute(delete(tables.tombstones))
        connection.execute(update(tables.marks).where(IS_ERASURE_MARK), {"value": ""})
        for name in (FINGERPRINT, RETIRED_HASH_KEYS):
            marks.remove(connection, name)
        database.vault.delete_short_secret()
        database.vault.key(connection)
        audit.record(connection, actor, "key forgotten")
