"""Journals of the rows that the inbox accepted. The original files are deleted, so a restored database needs these.

A journal is a JSON Lines file with one list of rows on each line. A mark in the database says that it was imported; a
database that was restored from an earlier backup lacks the mark.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any

import structlog

from monitor import formats
from monitor.clock import Clock
from monitor.ingest import Directory, Intake, Tally, directory
from monitor.settings import Settings
from monitor.sources.post import Gone, Post, Reason, spellings
from monitor.store import imports, marks, tombstones
from monitor.store.database import Database

JOURNAL_MARK, PRUNED_MARK = "replay journal ", "replay pruned"
COMPLETE = "complete"

Rows = list[Post | Gone]

log = structlog.get_logger()


def _encode_rows(rows: Rows) -> str:
    values = [
        (row.platform, row.post_id, row.author, row.reason.name)
        if isinstance(row, Gone)
        else (
            *(row.platform, row.post_id, row.author, row.created_at.timestamp(), row.text, row.truncated),
            *(row.edited_at and row.edited_at.timestamp(), row.has_title, row.deleted),
        )
        for row in rows
    ]
    return json.dumps(values, ensure_ascii=False) + "\n"


def _decode_row(values: list[Any]) -> Post | Gone:
    match values:
        case [platform, post_id, author, reason]:
            return Gone(platform, post_id, author, Reason[reason])
    platform, post_id, author, created, text, truncated, edited, has_title, deleted = values
    created_at, edited_at = datetime.fromtimestamp(created, UTC), edited and datetime.fromtimestamp(edited, UTC)
    return Post(platform, post_id, author, created_at, text, truncated, edited_at, has_title, deleted)


def _read_journal(path: Path) -> Iterator[Rows]:
    with suppress(FileNotFoundError), path.open("rb") as stream:
        for line in stream:
            with suppress(ValueError):  # a crash cut the line off, and then the original file was not deleted
                yield [_decode_row(values) for values in json.loads(line)]


def list_journals(settings: Settings) -> list[Path]:
    return sorted((settings.home / "replay").glob("*.jsonl"))


def get_journal_path(settings: Settings, file_key: str, day: date) -> Path:
    return settings.home / "replay" / f"{day}-{file_key}.jsonl"


def append_rows(path: Path, rows: Rows) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("a", encoding="utf-8") as stream:
        stream.write(_encode_rows(rows))
        stream.flush()
        os.fsync(stream.fileno())


def mark_imported(database: Database, path: Path) -> None:
    with database.write() as connection:
        marks.put(connection, JOURNAL_MARK + path.name, COMPLETE)


def _digest_enrolment(database: Database) -> str:
    """Changes when a user is enrolled, paused or resumed, or their consent changes."""
    with database.read() as connection:
        return blake2b(repr(imports.list_consent_states(connection)).encode(), digest_size=8).hexdigest()


def import_missing(database: Database, settings: Settings, clock: Clock) -> Tally:
    """Import the journals that have no mark. One that consent does not fully cover is retried when consent changes."""
    with database.read() as connection:
        states = marks.starting(connection, JOURNAL_MARK)
    pending = [path for path in list_journals(settings) if states.get(JOURNAL_MARK + path.name) != COMPLETE]
    total, enrolment_digest = Tally(), pending and _digest_enrolment(database)
    for path in pending:
        if states.get(JOURNAL_MARK + path.name) == enrolment_digest:
            continue
        intake = Intake(database, clock)
        for rows in _read_journal(path):
            intake.take(rows, "replay")
        total.add(tally := intake.finish())
        is_complete = tally.dropped.keys() <= {Reason.DELETED, Reason.REMOVED}
        with database.write() as connection:
            marks.put(connection, JOURNAL_MARK + path.name, COMPLETE if is_complete else str(enrolment_digest))
        log.info("journal_replayed", new=tally.stored["new"], dropped=tally.dropped.total())
    return total


def _list_tombstone_names(row: Post | Gone, known: Directory) -> list[tombstones.Name]:
    """Return the tombstones that bar `row`. An erased account that is enrolled again is not barred."""
    names = [] if row.author in known.user_ids[row.platform] else [tombstones.of_account(row.platform, row.author)]
    if isinstance(row, Post):
        names += [tombstones.of_post(row.platform, row.author, name) for name in spellings(row.post_id, row.platform)]
        names.append(tombstones.of_post_text(row))
    return names


def prune_journals(database: Database, paths: Iterable[Path]) -> None:
    """Remove the rows of erased accounts and the text of deleted posts."""
    known = directory(database)

    def filter_rows(rows: Rows) -> Rows:
        row_names = [_list_tombstone_names(row, known) for row in rows]
        with database.read() as connection:
            found = tombstones.find(connection, database.vault, chain.from_iterable(row_names))
        return [row for row, names in zip(rows, row_names, strict=True) if found.keys().isdisjoint(names)]

    for path in paths:
        if any(len(filter_rows(rows)) < len(rows) for rows in _read_journal(path)):
            with formats.private_file(path) as target:
                target.writelines(_encode_rows(filter_rows(rows)) for rows in _read_journal(path))


def prune_if_changed(database: Database, settings: Settings) -> None:
    """Prune every journal if there are new tombstones, and otherwise only the new journals."""
    if not (journals := list_journals(settings)):
        return
    with database.read() as connection:
        tombstone_count = tombstones.count_all(connection)
        previous_count, pruned_names = json.loads(marks.get(connection, PRUNED_MARK) or "[0, []]")
    pending = [path for path in journals if tombstone_count != previous_count or path.name not in pruned_names]
    if tombstone_count and pending:
        prune_journals(database, pending)
        with database.write() as connection:
            marks.put(connection, PRUNED_MARK, json.dumps([tombstone_count, [path.name for path in journals]]))


def list_expired(settings: Settings, now: datetime) -> list[Path]:
    cutoff = now - timedelta(days=min(settings.replay_days, settings.retention_days))
    return [path for path in list_journals(settings) if path.name[:10] < cutoff.date().isoformat()]


def drop_orphaned_marks(database: Database, settings: Settings) -> None:
    with database.write() as connection:
        names = marks.starting(connection, JOURNAL_MARK).keys()
        for name in names - {JOURNAL_MARK + path.name for path in list_journals(settings)}:
            marks.remove(connection, name)
