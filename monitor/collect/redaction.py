"""Finds erased people in files that may be unreadable as posts, and removes their rows."""

import csv
import html
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from monitor import formats
from monitor.errors import InputError
from monitor.ingest import Directory
from monitor.sources import reddit, streams, weibo
from monitor.store import tombstones
from monitor.store.database import Database

LINE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
ENCODINGS = ("utf-8", "gb18030", "big5", "latin-1")

_OPENS_CELL = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*+$')
_CELL_SEPARATOR = re.compile(r"[\"',;|<>\t:{}\r\n]+")
_EMBEDDED_HANDLE = re.compile(r"(?:/u(?:ser)?/|\.c(?:om|n)/(?=\d))([\w-]+)|(?<![\d,])(\d{1,3}(?:,\d{3}){1,3})(?!\d)")
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_USER_HEADER = r"\s*(?:user|participant|subject|account|author|code|用户|账号|编号)[\w ]{0,8}"
_JSON_USER_CODE = re.compile(rf'"{_USER_HEADER}"\s*:\s*"?\s*(\d+)', re.I)
_FILE_NAME_SEPARATOR = re.compile(r"([\W_]+)")
_MAX_CELL_LENGTH, _MAX_NAME_PARTS = 200, 5


class ErasedNames:
    """Tests names against the tombstones of erased users and accounts. A name that is enrolled again never matches."""

    def __init__(self, database: Database, known: Directory) -> None:
        with database.read() as connection:
            self._digests = tombstones.list_digests(connection)
            self._key = database.vault.key(connection) if self._digests else None
        accounts = (handle for handles in known.user_ids.values() for handle in handles)
        self._enrolled = {name.casefold() for name in (*known.people, *accounts)}
        self.is_erased_cell = lru_cache(maxsize=2**16)(self._is_erased_cell)

    @property
    def is_empty(self) -> bool:
        return not self._digests

    def _has_tombstone(self, name: tombstones.Name) -> bool:
        return bool(self._key and name[-1] not in self._enrolled and self._key.digest(*name) in self._digests)

    def is_erased_user(self, name: str) -> bool:
        return self._has_tombstone(tombstones.of_user(name.strip()))

    def _is_erased_account(self, cell: str) -> bool:
        for platform, parse_handle in (("reddit", reddit.handle), ("weibo", weibo.handle)):
            with suppress(InputError):
                if self._has_tombstone(tombstones.of_account(platform, parse_handle(cell))):
                    return True
        return False

    def _is_erased_cell(self, cell: str) -> bool:
        """A numeric user code does not count here, because any column may hold that number."""
        cell = cell.strip()
        return self._is_erased_account(unicodedata.normalize("NFKC", cell)) or (
            not cell.isdigit() and self.is_erased_user(cell)
        )

    def is_erased_file_name(self, name: str) -> bool:
        """Whether `name` contains an erased handle that is not merely part of an enrolled name."""
        parts = _FILE_NAME_SEPARATOR.split(name.casefold())  # words alternate with separators
        candidates = {
            "".join(parts[start : start + length])
            for start in range(0, len(parts), 2)
            for length in range(1, 2 * _MAX_NAME_PARTS, 2)
        }
        enrolled = self._enrolled & (candidates | {candidate.replace("-", "_") for candidate in candidates})
        return any(
            self._is_erased_account(candidate) and not any(candidate in other for other in enrolled)
            for candidate in candidates
        )


def _decode_record(record: str) -> set[str]:
    """Return each plausible decoding of a record that was read as Latin-1, with JSON and XML escapes resolved."""
    texts = set()
    for encoding in ENCODINGS[:1] if record.isascii() else ENCODINGS:
        text = record.encode("latin-1").decode(encoding, "replace").lstrip("\ufeff").replace("\\/", "/")
        text = _UNICODE_ESCAPES.sub(
            lambda escapes: bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace"), text
        )
        texts.add(html.unescape(text))
    return texts


def _split_cells(text: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([text], delimiter=delimiter), [])
    return []


def _find_user_columns(records: Iterable[str]) -> set[tuple[str, int]]:
    """Return the (delimiter, index) of each column whose header says that it identifies a person."""
    for record in islice(records, streams.HEAD_LINES):
        if columns := {
            (delimiter, index)
            for text in _decode_record(record)
            for delimiter in ",;\t|"
            for index, cell in enumerate(_split_cells(text, delimiter))
            if re.fullmatch(_USER_HEADER, cell.strip(), re.I)
        }:
            return columns
    return set()


def _names_erased(record: str, erased: ErasedNames, user_columns: set[tuple[str, int]]) -> bool:
    """Only a whole cell, value or profile link counts, not a word inside someone's post."""
    for text in _decode_record(record):
        cells = [*_CELL_SEPARATOR.split(text), *map("".join, _EMBEDDED_HANDLE.findall(text))]
        codes = _JSON_USER_CODE.findall(text)
        for delimiter, index in user_columns:
            codes += [cell.removesuffix(".0") for cell in _split_cells(text, delimiter)[index : index + 1]]
        if any(map(erased.is_erased_user, codes)) or any(
            erased.is_erased_cell(cell) for cell in cells if len(cell) <= _MAX_CELL_LENGTH
        ):
            return True
    return False


def _join_records(lines: Iterable[str]) -> Iterator[str]:
    """Yield each line, or several together where a quoted cell spans them."""
    parts, quoted = [], False
    for line in lines:
        parts.append(line)
        quoted = line.count('"') % 2 == 0 if quoted else not line.startswith("{") and bool(_OPENS_CELL.search(line))
        if not quoted:
            yield "".join(parts)
            parts.clear()
    yield "".join(parts)


def _is_utf16(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) in (b"\xff\xfe", b"\xfe\xff")


def _read_lines(path: Path) -> Iterator[str]:
    """Yield the unpacked content as Latin-1, which decodes any bytes. Stops where the file is damaged."""
    with suppress(InputError), streams.failures_named():
        if _is_utf16(path):
            yield from (line.encode(errors="replace").decode("latin-1") for line in streams.file_pieces(path, "utf-16"))
        elif not zipfile.is_zipfile(path):
            yield from (line.replace("\0", "") for line in streams.file_pieces(path, "latin-1"))
        else:
            with path.open("rb") as raw, zipfile.ZipFile(raw) as archive, suppress(RuntimeError):
                for member in archive.infolist():
                    yield f"{member.filename.encode().decode('latin-1')}\n"
                    yield from streams.pieces(archive.open(member), raw, "latin-1", lambda _: None)


def contains_erased(path: Path, erased: ErasedNames) -> bool:
    user_columns = _find_user_columns(_read_lines(path))
    return any(_names_erased(record, erased, user_columns) for record in _read_lines(path))


def remove_erased_rows(path: Path, erased: ErasedNames) -> int | None:
    """Rewrite a delimited or JSON Lines file and return the removed row count, or return None for any other file."""
    user_columns, removed_count = _find_user_columns(_read_lines(path)), 0
    with path.open(encoding="latin-1", newline="") as source:
        head = source.read(200)
        if path.suffix.lower() not in LINE_SUFFIXES or "\0" in head or re.match(r"\s*(\[\s*\{|\{\s*\n)", head):
            return None
        source.seek(0)
        with formats.private_file(path, "latin-1") as target:
            for record in _join_records(source):
                if _names_erased(record, erased, user_columns):
                    removed_count += 1
                else:
                    target.write(record)
    return removed_count
