"""Writes records as a table, JSON Lines or CSV. Users' text stays text in each."""

import csv
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any

from monitor.clock import stamp
from monitor.errors import InputError

Record = Mapping[str, Any]

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS_LINE = re.compile("[\x7f-\x9f\u2028\u2029]")  # which JSON leaves raw, but terminals and line readers act on
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
DRAFT = ".monitor-"
CELL_LIMIT = 32_000  # a spreadsheet cell holds 32,767 characters


def record(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return record(value)
    return stamp(value) if isinstance(value, datetime) else value.isoformat()


def json_line(value: Record) -> str:
    line = json.dumps(value, ensure_ascii=False, default=_plain)
    return _BREAKS_LINE.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


def printable(text: str) -> str:
    """Without the control characters that could rewrite a terminal."""
    return _CONTROL.sub(" ", text)


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "-" if value is None else printable(str(value)).replace("\n", " ")


def write_table(stream: IO[str], records: Iterable[Record], columns: Sequence[str]) -> None:
    from rich.cells import cell_len

    rows = [list(columns), *([shown(values[name]) for name in columns] for values in records)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        stream.write("  ".join(cells).rstrip() + "\n")


def fitted(text: str) -> str:
    """For a spreadsheet's cell, where an emoji counts twice."""
    units = (text := printable(text)).encode("utf-16-le")
    if len(units) <= 2 * CELL_LIMIT:
        return text
    return f"{units[: 2 * CELL_LIMIT].decode('utf-16-le', 'ignore')} [cut here; JSON Lines has it all]"


def _cell(value: Any) -> Any:
    if isinstance(value, date):
        return _plain(value)
    if not isinstance(value, str):
        return value
    text = fitted(value)
    return f"'{text}" if _FORMULA.match(text) else text


def write_csv(stream: IO[str], records: Iterable[Record], columns: Sequence[str]) -> None:
    writer = csv.writer(stream)
    writer.writerow(columns)
    writer.writerows([_cell(values[name]) for name in columns] for values in records)


@contextmanager
def private_draft(path: Path) -> Iterator[Path]:
    """A file to write, which then appears as `path` whole or not at all. Only its owner can read it."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file. Name a file, or leave out --output.")
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=path.resolve().parent) as scratch:
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder and its free space.") from error


@contextmanager
def private_file(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    with private_draft(path) as draft, draft.open("w", encoding=encoding, newline="") as stream:
        yield stream


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
