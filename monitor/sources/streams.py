"""Streams a file's lines in bounded memory."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Never

from monitor.errors import InputError
from monitor.sources.post import MAX_LINE_CHARACTERS

Progress = Callable[[int], None]  # gets the bytes read

DUMP_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 31}  # Reddit dumps are packed with 2 GiB
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(zstd.ZstdFile, options=DUMP_WINDOW),
}
HEAD_LINES = 30  # how far down a header, or a first whole record, is looked for
READ_BYTES = 2**17  # a block of zstd; the default 8 KiB unpacks it in many slow calls
REPORT_EVERY = 2**19  # characters
# Real files unpack to about 15 times their size. A line costs time however short it is.
UNPACKED_ALLOWANCE, UNPACKED_RATIO, LINE_COST = 256 * 2**20, 500, 100

_DECOMPRESSION_ERRORS = (zstd.ZstdError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def check_unpacked(size: int, packed: int) -> None:
    if size > UNPACKED_ALLOWANCE + UNPACKED_RATIO * packed:
        raise InputError(
            f"it unpacks to over the limit of {UNPACKED_ALLOWANCE >> 20} MiB plus {UNPACKED_RATIO} times its size. "
            "Check where it came from"
        )


@contextmanager
def failures_named() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, NotImplementedError, *_DECOMPRESSION_ERRORS) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 report invalid data as OSError without errno
            raise InputError(f"it cannot be read ({error.strerror}). Check the path and its permissions") from error
        raise InputError("it is cut off or damaged. Download it again") from error


def _line_end(unpacked: Any) -> str:
    """A table's lines can end in any way. JSON Lines has one, which is far quicker to find."""
    start = unpacked.peek(1)
    return "\n" if start.startswith(b"{") and b"}\n" in start else ""


def pieces(unpacked: IO[bytes], raw: IO[bytes], encoding: str, progress: Progress) -> Iterator[str]:
    """Lines, the longest in several pieces. Bytes that do not decode become surrogates, so only their row is lost."""
    size, report_at, seekable = 0, REPORT_EVERY, raw.seekable()
    try:
        with (
            failures_named(),
            io.TextIOWrapper(unpacked, encoding, "surrogateescape", newline=_line_end(unpacked)) as text,
        ):
            text._CHUNK_SIZE = READ_BYTES  # type: ignore[attr-defined]
            while piece := text.readline(MAX_LINE_CHARACTERS + 1):
                size += (length := len(piece)) + LINE_COST
                if size > report_at and seekable:
                    check_unpacked(size, raw.tell())
                    progress(raw.tell())
                    report_at = size + REPORT_EVERY
                yield piece if length > MAX_LINE_CHARACTERS else piece.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"it is not {encoding} text. Name its encoding with --encoding") from error


def decompress(stream: IO[bytes], suffix: str) -> IO[bytes]:
    """Wrap `stream` in the decompressor for `suffix`, or return it unchanged."""
    decompressor = DECOMPRESSORS.get(suffix.lower())
    return decompressor(stream) if decompressor else stream


def file_pieces(path: Path, encoding: str, progress: Progress = lambda _: None) -> Iterator[str]:
    with failures_named(), path.open("rb") as raw, decompress(raw, path.suffix) as unpacked:
        yield from pieces(unpacked, raw, encoding, progress)


def lines(stream: Iterable[str]) -> Iterator[str]:
    for number, piece in enumerate(stream, 1):
        if len(piece) > MAX_LINE_CHARACTERS:
            raise InputError(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters. Remove it")
        yield piece


def _raise_on_iteration(error: InputError) -> Iterator[Never]:
    yield from ()
    raise error


def peek[T](stream: Iterator[T], limit: int = HEAD_LINES) -> tuple[list[T], Iterator[T]]:
    """Return the first `limit` items, and an iterator over all items. A read error is raised in its position."""
    head: list[T] = []
    try:
        head.extend(islice(stream, limit))
    except InputError as error:
        if not head:
            raise
        stream = _raise_on_iteration(error)
    return head, chain(head, stream)
