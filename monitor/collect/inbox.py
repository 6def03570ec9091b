"""Empties the inbox: each file is stored and deleted, or set aside with the reason. No file blocks another."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from hashlib import blake2b
from itertools import count
from pathlib import Path

import structlog
from sqlalchemy import Connection

from monitor.clock import Clock
from monitor.collect import redaction, replay
from monitor.errors import InputError
from monitor.ingest import Directory, Intake, Tally, directory, read_file
from monitor.settings import Settings
from monitor.sources import files, reddit_export
from monitor.sources.post import Reason
from monitor.store import clock_guard, imports, marks
from monitor.store.database import Database

SET_ASIDE, REASON_SUFFIX, PAUSED_SUFFIX = "_set-aside", ".reason.txt", ".paused.json"
PARTIAL_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp")
PARTIAL_TIMEOUT = timedelta(days=1)  # after which a partial download counts as stuck
REVERSIBLE_REASONS = (Reason.NOT_ENROLLED, Reason.NO_AUTHOR, Reason.BEFORE_CONSENT, Reason.CONSENT_ENDED)
STUCK_MARK, ATTEMPTS_MARK = "inbox stuck", "inbox attempts"
PERMISSION_REMEDY = "Give the service's user read and write permission on the inbox and on MONITOR_HOME"

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _FileState:
    size: int
    changed_at: float  # ctime, which a copy does not inherit from its original


@dataclass
class _Scan:
    ready: dict[Path, _FileState] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    ignored_count: int = 0  # symbolic links and abandoned partial downloads


def _get_state(path: Path) -> _FileState | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return _FileState(status.st_size, max(status.st_mtime if os.name == "nt" else 0, status.st_ctime))
    return None


def _scan_inbox(inbox: Path, now: float, quiet_seconds: float) -> _Scan:
    scan = _Scan()

    def record_error(error: OSError) -> None:
        scan.errors.append(f"{os.path.relpath(error.filename, inbox)}: {error.strerror}. {PERMISSION_REMEDY}")

    for parent, subdirectories, names in inbox.walk(on_error=record_error):
        subdirectories[:] = sorted(name for name in subdirectories if name != SET_ASIDE and not name.startswith("."))
        states = {}
        for path in (parent / name for name in sorted(names) if not files.is_clutter(name)):
            try:
                if path.is_symlink():
                    scan.ignored_count += 1
                elif (state := _get_state(path)) and path.suffix in PARTIAL_SUFFIXES:
                    scan.ignored_count += now - state.changed_at > PARTIAL_TIMEOUT.total_seconds()
                elif state and path.is_file():
                    states[path] = state
            except OSError as error:
                record_error(error)
        quiet_paths = [path for path, state in states.items() if abs(now - state.changed_at) >= quiet_seconds]
        if len(quiet_paths) == len(states) or not reddit_export.is_part(next(iter(states))):
            # An export's posts are what marks its other files as private, so they are deleted last.
            scan.ready |= {path: states[path] for path in sorted(quiet_paths, key=_is_export_posts)}
    return scan


def _is_export_posts(path: Path) -> bool:
    return reddit_export.is_posts_file(path.name)


def find_owner(relative_path: Path, known: Directory) -> str | None:
    """Return the user whom the first directory of `relative_path` names."""
    if len(relative_path.parts) == 1:
        return None
    name = relative_path.parts[0]
    users = [name] if name in known.people else [user for user in known.people if user.lower() == name.lower()]
    return users[0] if len(users) == 1 else None


def has_erased_rows(path: Path, owner: str | None, erased: redaction.ErasedNames) -> bool:
    """An archive in a user's directory is that user's own, whomever it mentions."""
    return (not owner or path.suffix.lower() in redaction.LINE_SUFFIXES) and redaction.contains_erased(path, erased)


def _list_loss_reasons(tally: Tally) -> list[str]:
    """Describe the text that enrolled people wrote under consent, or may have, and that is not stored."""
    reasons = [
        f"{origin}: the columns {', '.join(report.unread)} look like text but were not read. "
        "Import the file with `monitor ingest --column text=HEADER`"
        for origin, report in tally.column_reports.items()
        if report.unread
    ]
    reasons += [
        f"{sheet}: no header was recognised, so it was not read. If it holds posts, give it a header"
        for sheet in tally.examples[Reason.NO_HEADER]
    ]
    if tally.total("refused"):
        reasons += [
            *tally.problems(),
            "All that could be read is stored. Repair the file and put it in the inbox again",
        ]
    if paused_count := tally.dropped[Reason.USER_PAUSED]:
        reasons.append(f"Rows {Reason.USER_PAUSED.label}: {paused_count:,}. The file is read again when one resumes")
    return reasons


def _list_reasons(tally: Tally) -> list[str]:
    """Return why a file must be set aside; empty if it can be deleted."""
    reversible = [] if tally.stored.total() else [reason for reason in REVERSIBLE_REASONS if tally.dropped[reason]]
    return _list_loss_reasons(tally) or [
        f"None of its posts was stored: they are {reason.label}. {reason.remedy}".rstrip() for reason in reversible
    ]


def _get_sidecar(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _allocate_path(inbox: Path, relative_path: Path) -> Path:
    """Return an unused path under SET_ASIDE with the same file name, which can be a uid."""
    first = inbox / SET_ASIDE / relative_path
    candidates = (first.parent / (f"again-{number}" if number > 1 else "") / first.name for number in count(1))
    target = next(candidate for candidate in candidates if not candidate.exists())
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return target


def _set_aside_file(path: Path, target: Path, reasons: list[str], paused_user_ids: set[int]) -> None:
    text = "".join(f"{reason.rstrip('.')}.\n" for reason in reasons)
    _get_sidecar(target, REASON_SUFFIX).write_text(text, encoding="utf-8", errors="replace")
    if paused_user_ids:
        _get_sidecar(target, PAUSED_SUFFIX).write_text(json.dumps(sorted(paused_user_ids)))
    else:
        _get_sidecar(target, PAUSED_SUFFIX).unlink(missing_ok=True)
    try:
        path.replace(target)
    except OSError:
        discard(target)
        raise
    log.warning("inbox_file_set_aside")  # its name can be a handle


def list_files(root: Path, on_error: Callable[[OSError], None] | None = None) -> list[Path]:
    """Return the regular files under `root`, without sidecars. `on_error` receives each unreadable directory."""
    paths = (parent / name for parent, _, names in root.walk(on_error=on_error) for name in names)
    paths = (path for path in paths if not path.name.endswith((REASON_SUFFIX, PAUSED_SUFFIX)))
    return sorted(path for path in paths if path.is_file(follow_symlinks=False))


def set_aside(settings: Settings) -> list[Path]:
    return list_files(settings.inbox_folder / SET_ASIDE)


def discard(path: Path) -> None:
    for suffix in ("", REASON_SUFFIX, PAUSED_SUFFIX):
        _get_sidecar(path, suffix).unlink(missing_ok=True)


def _find_resumed(database: Database, inbox: Path) -> dict[Path, _FileState]:
    """Return the set-aside files that hold posts of a user who is no longer paused."""
    resumed: dict[Path, _FileState] = {}
    if sidecars := sorted((inbox / SET_ASIDE).rglob(f"*{PAUSED_SUFFIX}")):
        with database.read() as connection:
            paused_ids = imports.list_paused_user_ids(connection)
        for sidecar in sidecars:
            path = sidecar.with_name(sidecar.name.removesuffix(PAUSED_SUFFIX))
            with suppress(OSError, ValueError):  # the file stays set aside, which `status` reports
                if not paused_ids.issuperset(json.loads(sidecar.read_text())) and (state := _get_state(path)):
                    resumed[path] = state
    return resumed


class _FileImporter:
    """Imports the files of one pass. They share an Intake, so a depression alert waits for all of them."""

    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self.database, self.settings, self.clock = database, settings, clock
        self.inbox, self.known = settings.inbox_folder, directory(database)
        self.intake = Intake(database, clock, self.known)

    @cached_property
    def erased(self) -> redaction.ErasedNames:
        return redaction.ErasedNames(self.database, self.known)

    def _get_relative_path(self, path: Path) -> Path:
        return path.relative_to(self.inbox / SET_ASIDE if path.is_relative_to(self.inbox / SET_ASIDE) else self.inbox)

    def _read_rows(self, path: Path) -> Tally:
        relative_path, self.intake.tally = self._get_relative_path(path), Tally()
        reading = self.known.reading(find_owner(relative_path, self.known), zone=self.settings.timezone)
        read_file(self.intake, path, str(relative_path), reading, lambda _: self.intake.keep_alive())
        self.intake.flush()
        return self.intake.tally

    def store_rows(self, path: Path, file_key: str) -> Tally:
        """Store and journal the rows of `path`. A failure to journal is raised after all rows are stored."""
        with self.database.read() as connection:
            today = clock_guard.get_trusted_time(connection, self.clock()).date()
        journal, errors = replay.get_journal_path(self.settings, file_key, today), list[OSError]()

        def append_rows(rows: replay.Rows) -> None:
            try:
                replay.append_rows(journal, rows)
            except OSError as error:
                errors.append(error)

        if journal.exists():  # from an earlier attempt at this file
            journal.unlink()
        self.intake.on_accepted = append_rows if self.settings.replay_days else None
        tally = self._read_rows(path)
        self.intake.on_accepted = None
        if errors:
            raise errors[0]
        if journal.exists():
            replay.mark_imported(self.database, journal)
        return tally

    def _redact_file(self, path: Path, tally: Tally) -> Tally | None:
        """Drop erased people's rows. Return the tally of the remaining file, or None if nothing may remain."""
        relative_path = self._get_relative_path(path)
        owner = find_owner(relative_path, self.known)
        is_named = not owner and (
            self.erased.is_erased_file_name(str(relative_path)) or self.erased.is_erased_user(relative_path.parts[0])
        )
        if not (is_named or has_erased_rows(path, owner, self.erased)):
            return tally
        removed_count = None if is_named else redaction.remove_erased_rows(path, self.erased)
        erased_count = min(removed_count or tally.row_count, tally.dropped[Reason.NOT_ENROLLED])
        tally.dropped.subtract({Reason.NOT_ENROLLED: erased_count})
        tally.drop(Reason.ERASED, count=erased_count)
        if removed_count is not None:
            return self._read_rows(path) if path.stat().st_size else None
        if not is_named and _list_loss_reasons(tally):
            _allocate_path(self.inbox, Path("deleted-file.txt")).write_text(
                "A file with rows that could not be stored was deleted, because it also names an erased person. "
                "Ask for it again without that person.\n"
            )
        return None

    def remove_file(self, path: Path, tally: Tally) -> None:
        """Delete `path`, or set it aside if it holds rows that could still be stored."""
        remaining = self._redact_file(path, tally) if _list_reasons(tally) and not self.erased.is_empty else tally
        relative_path = self._get_relative_path(path)
        if remaining and (reasons := _list_reasons(remaining)):
            is_set_aside = path != self.inbox / relative_path
            target = path if is_set_aside else _allocate_path(self.inbox, relative_path)
            _set_aside_file(path, target, reasons, remaining.paused_user_ids)
        else:
            discard(path)
        with suppress(OSError):  # empty directories are removed, except an enrolled user's own
            for parent in relative_path.parents[: -2 if remaining else -1]:
                (self.inbox / parent).rmdir()


def _import_files(database: Database, settings: Settings, clock: Clock, scan: _Scan, total: Tally) -> None:
    """Import `scan.ready`, and add each failure to `scan.errors`.

    A file that stays in the inbox is recorded in ATTEMPTS_MARK, and is not read again within the quiet period.
    """
    with database.read() as connection:
        previous_attempts = json.loads(marks.get(connection, ATTEMPTS_MARK) or "{}")
    attempts, importer = {}, None
    for path, state in scan.ready.items():
        now, relative_path = clock().timestamp(), path.relative_to(settings.inbox_folder)
        file_key = blake2b(os.fsencode(f"{relative_path} {state}"), digest_size=8).hexdigest()
        attempted_at, error_text = previous_attempts.get(file_key, (None, None))
        if attempted_at is not None and abs(now - attempted_at) < settings.inbox_quiet_seconds:
            attempts[file_key] = (attempted_at, error_text)
        else:
            importer, error_text = importer or _FileImporter(database, settings, clock), None
            try:
                tally = importer.store_rows(path, file_key)
                # A ctime in the future does not show that a copy has ended; an unchanged state on a later pass does.
                if state.changed_at > now and attempted_at is None and settings.inbox_quiet_seconds:
                    attempts[file_key] = (now, None)
                elif _get_state(path) == state:
                    importer.remove_file(path, tally)
                total.add(tally)
            except (OSError, InputError) as error:
                error_text = getattr(error, "strerror", None) or "it cannot be rewritten"
                attempts[file_key] = (now, error_text)
        if error_text:
            scan.errors.append(f"{relative_path}: it stays in the inbox ({error_text}). {PERMISSION_REMEDY}")
    if importer:
        importer.intake.finish()
        counts = {reason.name.lower(): row_count for reason, row_count in total.dropped.items()} | total.stored
        log.info("inbox_emptied", files=len(scan.ready), rows=total.row_count, **counts)
    if attempts or previous_attempts:
        _update_mark(database, ATTEMPTS_MARK, json.dumps(attempts))


def _update_mark(database: Database, name: str, value: str) -> None:
    """An idle pass takes no write lock."""
    with database.read() as connection:
        if (marks.get(connection, name) or "0") == value:
            return
    with database.write() as connection:
        marks.put(connection, name, value)


def empty(database: Database, settings: Settings, clock: Clock) -> Tally:
    """Run one pass: import the files that are ready, and replay the journals that the database lacks."""
    inbox, total = settings.inbox_folder, Tally()
    with suppress(OSError):  # the scan reports an inbox that does not exist
        for path in (settings.home, inbox):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    scan = _scan_inbox(inbox, clock().timestamp(), settings.inbox_quiet_seconds)
    scan.ready |= _find_resumed(database, inbox)
    _import_files(database, settings, clock, scan, total)
    try:
        total.add(replay.import_missing(database, settings, clock))
        replay.prune_if_changed(database, settings)
    except (OSError, InputError) as error:
        scan.errors.append(f"The replay journals cannot be used ({type(error).__name__}). {PERMISSION_REMEDY}")
    for message in scan.errors:
        total.drop(Reason.UNREADABLE, message)
    _update_mark(database, STUCK_MARK, str(len(scan.errors) + scan.ignored_count))
    return total


def count_stuck(connection: Connection) -> int:
    """Return how many files and directories the last pass could not read, move or delete."""
    return int(marks.get(connection, STUCK_MARK) or 0)


def expire(database: Database, settings: Settings, now: datetime) -> None:
    """Delete expired set-aside files and journals. The first failure is raised after all others were tried."""
    cutoff, errors = (now - timedelta(days=settings.retention_days)).timestamp(), list[OSError]()
    expired_files = [path for path in set_aside(settings) if (state := _get_state(path)) and state.changed_at < cutoff]
    for path in [*expired_files, *replay.list_expired(settings, now)]:
        try:
            discard(path)
        except OSError as error:
            errors.append(error)
    replay.drop_orphaned_marks(database, settings)
    if errors:
        raise InputError(f"{len(errors)} expired files cannot be deleted: {errors[0].strerror}. {PERMISSION_REMEDY}.")
