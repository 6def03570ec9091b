"""Finds the files of posts under some paths, and reads each one's tables."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from monitor.errors import InputError
from monitor.sources import columns, containers, reddit_export, streams
from monitor.sources.column_names import (
    FIELD_NAMES,
    OTHER_PEOPLE_COLUMNS,
    PROFILE_MARKERS,
    TEXT_AND_TITLE_NAMES,
    TEXT_NAME,
    WEIBO_MARKERS,
)
from monitor.sources.containers import Member
from monitor.sources.containers import is_clutter as is_clutter
from monitor.sources.post import ColumnReport, Dropped, Item, Reading, Reason
from monitor.sources.post_tables import TableReader
from monitor.sources.tables import Table

UNKNOWN_FORMAT = (
    "its format is unknown. A table needs a header with columns for the author, time and text; name them with "
    "--column FIELD=HEADER. If it is not in UTF-8, add --encoding (such as gbk or utf-16)"
)
MAX_HEADER_SCORE = 5
MAX_ERRORS = 10  # per ZIP archive

# What the crawlers write beside their tables: lists of accounts, settings, logs and a database copy of the posts.
_CRAWLER_FILE = re.compile(r"user_id_list\.txt|not_downloaded\.txt|weibodata\.db|config\.json|.*\.log")


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions.")


def find(paths: Sequence[Path]) -> dict[Path, int]:
    """Each file with its size. A path that is missing stops the import before it begins."""
    found = {}
    try:
        for path in paths:
            if not path.is_dir():
                found[path] = path.stat().st_size
                continue
            for folder, subfolders, names in os.walk(path, onerror=_refuse):
                subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
                inside = (Path(folder, name) for name in sorted(names) if not is_clutter(name))
                found |= {file: file.stat().st_size for file in inside if file.is_file()}
    except OSError as error:
        _refuse(error)
    if not found:
        raise InputError(f"There are no files of posts in {', '.join(map(str, paths))}. Check the path.")
    return found


def _holds_no_posts(names: list[str], reading: Reading) -> bool:
    """Return whether `names` is the header of a crawler's profiles, or of other people's comments."""
    has_text = any(
        name in TEXT_AND_TITLE_NAMES or TEXT_NAME.search(name) or name == (reading.columns.get("text") or None)
        for name in names
    )
    is_profiles = not has_text and not PROFILE_MARKERS.isdisjoint(names)
    return is_profiles or (OTHER_PEOPLE_COLUMNS.issubset(names) and FIELD_NAMES["author"].isdisjoint(names))


def _score_header(names: list[str], reading: Reading) -> int:
    score = columns.score_header(names, reading.columns)
    if reddit_export.is_private(names) or (score and _holds_no_posts(names, reading)):
        return MAX_HEADER_SCORE
    return score if score > 1 else 0


def _is_crawler_file(member: Member) -> bool:
    """weiboSpider's UID.txt is a printable copy of the UID.csv or UID.json beside it."""
    name = member.name
    if name.suffix.lower() == ".txt" and name.stem.isdigit():
        with containers.open_stream(member) as (stream, _):
            return "用户信息".encode() in stream.read(20)
    return bool(_CRAWLER_FILE.fullmatch(name.name.lower()))


def _is_foreign_to_export(names: list[str]) -> bool:
    """Return whether `names` is the header of posts that the operator put beside a Reddit export."""
    text_names = FIELD_NAMES["text"].intersection(names)
    has_authored_text = bool(text_names) and not FIELD_NAMES["author"].isdisjoint(names)
    markers = {"account", "author", "post_id", *WEIBO_MARKERS, *(text_names - reddit_export.TEXT_COLUMNS)}
    return has_authored_text or not markers.isdisjoint(names)


def _get_skip_reason(table: Table, reading: Reading, *, is_in_export: bool) -> Reason | None:
    if reddit_export.is_private(table.names) or (is_in_export and not _is_foreign_to_export(table.names)):
        return Reason.PRIVATE
    if not table.names:
        return Reason.NO_HEADER
    return Reason.NOT_POSTS if _holds_no_posts(table.names, reading) else None


def _read_member(member: Member, reading: Reading, progress: streams.Progress) -> Iterator[Item | ColumnReport]:
    name = member.name
    is_posts_file = reddit_export.is_posts_file(name.name)
    is_in_export = not is_posts_file and name.suffix.lower() == ".csv" and reddit_export.is_part(member.path)
    if is_in_export and reddit_export.is_private_file(name.name):
        yield Dropped(Reason.PRIVATE)
        return
    if _is_crawler_file(member):
        yield Dropped(Reason.NOT_POSTS, member.location.rstrip(", "))
        return
    with containers.open_tables(member, reading.encoding, partial(_score_header, reading=reading), progress) as tables:
        if not tables and (is_in_export or (is_posts_file and reddit_export.is_part(member.path))):
            yield Dropped(Reason.PRIVATE)
        elif not tables:
            raise InputError("it is empty. Export it again, or remove it")
        elif not is_in_export and not any(table.names or table.is_json for table in tables):
            raise InputError(UNKNOWN_FORMAT)
        # Every sheet's layout is resolved first, so that nothing is stored from a file with an ambiguous one.
        readers = []
        for table in tables:
            if table.is_json and not table.names:
                yield from _read_recordless_json(table)
            elif reason := _get_skip_reason(table, reading, is_in_export=is_in_export):
                yield Dropped(reason, "" if reason is Reason.PRIVATE else table.sheet.rstrip(", "))
            else:
                readers.append(TableReader(table, name.stem, reading))
        for reader in readers:
            yield from reader.read_items()


def _read_recordless_json(table: Table) -> Iterator[Item]:
    """An empty list or listing is valid. JSON whose first rows are all broken is not."""
    if row := next(table.rows, None):
        raise InputError(f"{table.row_unit} {row.number}: {row.problem or 'it has no known keys'}")
    yield Dropped(Reason.NOT_POSTS)


def read(path: Path, reading: Reading, progress: streams.Progress) -> Iterator[Item | ColumnReport]:
    """Yield an item for each row, and each table's report. Raise InputError where the file cannot be read further.

    In a ZIP archive, one unreadable member does not stop the others.
    """
    errors = []
    with containers.open_members(path) as members:
        if not members:
            raise InputError("it holds no files of posts")
        for member in reddit_export.select_members(members):
            try:
                yield from _read_member(member, reading, progress)
            except InputError as error:
                errors.append(f"{member.location.removesuffix(', ')}: {error}" if member.location else str(error))
    if errors:
        raise InputError(". ".join(errors[:MAX_ERRORS]))
