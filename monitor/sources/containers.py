"""Opens any supported file as tables of text: CSV, XLSX or JSON; plain, compressed or in a ZIP archive."""

import io
import mimetypes
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from monitor.errors import InputError
from monitor.sources import json_tables, streams, tables, workbook

UNSUPPORTED_SPREADSHEETS = (".xls", ".ods", ".numbers")
UNSUPPORTED_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")  # a ZIP archive is supported only as the outer layer


def is_clutter(name: str) -> bool:
    """Return whether `name` is a hidden file, a lock file, or a media file such as crawlers download."""
    return (
        name.startswith((".", "~$", "__MACOSX"))
        or name.lower() in ("thumbs.db", "desktop.ini")
        or (mimetypes.guess_type(name)[0] or "").startswith(("image", "video", "audio"))
    )


def strip_compression_suffix(name: str) -> PurePath:
    path = PurePath(name)
    return PurePath(path.stem) if path.suffix.lower() in streams.DECOMPRESSORS else path


@dataclass(frozen=True, slots=True)
class Member:
    """A file on disk, or one in a ZIP archive."""

    path: Path | zipfile.Path
    raw: IO[bytes] | None = None  # the open ZIP archive

    @property
    def name(self) -> PurePath:
        return strip_compression_suffix(self.path.name)

    @property
    def location(self) -> str:
        """The prefix for messages about this member."""
        return f"{self.path.at}, " if isinstance(self.path, zipfile.Path) else ""


@contextmanager
def open_members(path: Path) -> Iterator[list[Member]]:
    """List the files in a ZIP archive without opening them. Any other file is its own single member."""
    if path.suffix.lower() != ".zip":
        yield [Member(path)]
        return
    with streams.failures_named(), path.open("rb") as raw, zipfile.ZipFile(raw) as archive:
        entries = {
            entry.filename: entry
            for entry in archive.infolist()
            if entry.filename and not entry.is_dir() and not any(map(is_clutter, PurePath(entry.filename).parts))
        }
        streams.check_unpacked(sum(entry.file_size for entry in entries.values()), path.stat().st_size)
        root = zipfile.Path(archive)
        yield [Member(root / name, raw) for name in entries]


@contextmanager
def open_stream(member: Member) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield the member's decompressed bytes, and the file on disk from which they are read."""
    suffix = member.path.suffix.lower()
    if member.name.suffix.lower() in UNSUPPORTED_ARCHIVES or (member.raw and suffix in streams.DECOMPRESSORS):
        raise InputError("it is a nested archive, or an archive other than ZIP. Extract it first")
    with streams.failures_named():
        try:
            stream: IO[bytes] = member.path.open("rb")
        except RuntimeError:
            raise InputError("it has a password or an unsupported compression method. Extract it first") from None
        with stream, streams.decompress(stream, suffix) as decompressed:
            yield decompressed, member.raw or stream


def _buffer_workbook(stream: IO[bytes], raw: IO[bytes]) -> IO[bytes]:
    """Copy a compressed workbook to memory, because XLSX needs random access."""
    buffer = io.BytesIO()
    while block := stream.read(streams.READ_BYTES):
        buffer.write(block)
        streams.check_unpacked(buffer.tell(), raw.tell())
        workbook.check_size(buffer.tell())
    return buffer


@contextmanager
def open_tables(
    member: Member, encoding: str, score_header: tables.HeaderScorer, progress: streams.Progress = lambda _: None
) -> Iterator[list[tables.Table]]:
    """Open the member's tables; an empty file has none. A table whose header was not found has no names."""
    suffix = member.name.suffix.lower()
    if suffix in UNSUPPORTED_SPREADSHEETS:
        raise InputError(f"the spreadsheet format {suffix} is not supported. Save it as XLSX or CSV")
    with open_stream(member) as (stream, raw):
        if suffix in workbook.SUFFIXES:
            seekable = stream if stream is raw else _buffer_workbook(stream, raw)
            with workbook.open_sheets(seekable, score_header, member.location) as sheets:
                yield sheets
            return
        head, pieces = streams.peek(streams.pieces(stream, raw, encoding, progress))
        if json_tables.is_json(head):
            yield [json_tables.read_json(head, pieces, member.location)]
        else:
            head, lines = streams.peek(streams.lines(pieces))
            table = tables.read_delimited(head, lines, score_header, member.location)
            yield [table] if any(map(str.strip, head)) else []


def read_tables(path: Path, encoding: str, score_header: tables.HeaderScorer) -> Iterator[tables.Table]:
    """Yield each table in `path` whose header has a positive score. Consume its rows before taking the next."""
    with open_members(path) as members:
        for member in members:
            with open_tables(member, encoding, score_header) as member_tables:
                yield from (table for table in member_tables if table.names and score_header(table.names))
