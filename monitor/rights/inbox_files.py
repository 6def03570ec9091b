"""Removes an erased person from the inbox, the files that were set aside, and the replay journals."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from monitor.clock import Clock
from monitor.collect import inbox, redaction, replay
from monitor.errors import InputError
from monitor.ingest import Intake, read_file
from monitor.settings import Settings
from monitor.sources import files
from monitor.sources.post import PLATFORMS, Dropped, Platform, Reading
from monitor.store import tombstones
from monitor.store.database import Database


def _count_items(path: Path, reading: Reading) -> Counter[object]:
    counts: Counter[object] = Counter()
    with suppress(InputError):
        counts.update(
            item if isinstance(item, Dropped) else type(item) for item in files.read(path, reading, lambda _: None)
        )
    return counts


def _is_matched_by_ingest(path: Path, reading: Reading, user: str, handles: Sequence[str]) -> bool:
    """Whether reading `path` gives another result with this person enrolled than with nobody enrolled."""
    accounts: dict[Platform, str] = {"weibo" if handle.isdigit() else "reddit": handle for handle in handles}
    nobody = replace(reading, enrolled=dict.fromkeys(PLATFORMS, ()), people={})
    person = replace(reading, enrolled=dict.fromkeys(PLATFORMS, handles), people={user: accounts})
    return any(
        _count_items(path, replace(person, encoding=encoding)) != _count_items(path, replace(nobody, encoding=encoding))
        for encoding in (("utf-8",) if user.isascii() else ("utf-8", "gb18030"))
    )


def _raise_unless_missing(error: OSError) -> None:
    """An unreadable directory may hold the person's files, so the erasure must not report success."""
    if not isinstance(error, FileNotFoundError):
        raise error


def purge(database: Database, settings: Settings, clock: Clock, user: str, handles: Sequence[str]) -> list[Path]:
    """Remove `user`, who is no longer enrolled. Other people's posts in a file are stored before it is changed.

    Returns the files that were deleted whole, although they may have held other people's rows.
    """
    with database.write() as connection:
        tombstones.make(connection, database.vault, [tombstones.of_user(user)], clock().date())
    replay.prune_journals(database, replay.list_journals(settings))
    root, deleted_paths, intake = settings.inbox_folder, [], Intake(database, clock)
    erased = redaction.ErasedNames(database, known := intake.directory)
    for directory in [*root.glob("*/"), *(root / inbox.SET_ASIDE).glob("*/")]:
        if directory.is_dir() and erased.is_erased_user(directory.name):
            shutil.rmtree(directory)
    for path in inbox.list_files(root, _raise_unless_missing):
        relative_path = path.relative_to(root)
        owner = inbox.find_owner(Path(*relative_path.parts[relative_path.parts[0] == inbox.SET_ASIDE :]), known)
        reading = known.reading(owner, zone=settings.timezone)
        by_name = not owner and erased.is_erased_file_name(str(relative_path))
        by_row = inbox.has_erased_rows(path, owner, erased)
        if not (by_name or by_row or _is_matched_by_ingest(path, reading, user, handles)):
            continue
        read_file(intake, path, str(relative_path), reading, lambda _: None)
        intake.flush()
        is_redacted = by_row and not by_name and redaction.remove_erased_rows(path, erased) is not None
        if not is_redacted or _is_matched_by_ingest(path, reading, user, handles):
            inbox.discard(path)
            deleted_paths.append(path)
    intake.finish()
    for directory in sorted(root.rglob("*/"), reverse=True):
        if erased.is_erased_file_name(directory.name):
            with suppress(OSError):
                directory.rmdir()
    return deleted_paths
