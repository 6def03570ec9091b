"""The sheets of an XLSX file, as tables of text."""

import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from itertools import chain, islice
from typing import IO

from monitor.errors import InputError
from monitor.sources import streams, tables

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED = 2**30  # its texts are held in memory
EXACT_DIGITS = 15  # all that a spreadsheet program keeps of a number


def check_size(size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"it unpacks to over the limit of {MAX_UNPACKED >> 30} GiB for XLSX. Save it as CSV")


def _text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool) and value == value // 1:
        whole = int(value)
        return f"{whole:.14E}" if whole >= 10**EXACT_DIGITS and whole % 10 == 0 else str(whole)
    return value.isoformat() if isinstance(value, date) else "" if value is None else str(value)


def _cells(rows: Iterator[tuple[object, ...]]) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    try:
        yield from ([unescape(_text(value)) for value in row] for row in rows)
    except Exception as error:  # openpyxl has no error class of its own for a damaged sheet
        raise InputError("one of its sheets is damaged. Save it again") from error


def _read_sheet(records: Iterator[list[str]], score_header: tables.HeaderScorer, location: str) -> tables.Table | None:
    """Return None for an empty sheet, and a table without names for one that has no header."""
    head = list(islice(records, streams.HEAD_LINES))
    candidates = ((tables.names(cells), number) for number, cells in enumerate(head, 1))
    if not (match := tables.find_header(candidates, score_header)):
        return tables.Table([], iter(()), location) if any(map(any, head)) else None
    header, number = match
    padded = (row + [""] * (len(header) - len(row)) for row in chain(head[number:], records))
    return tables.Table(header, tables.body(header, number + 1, padded), location)


@contextmanager
def open_sheets(stream: IO[bytes], score_header: tables.HeaderScorer, location: str) -> Iterator[list[tables.Table]]:
    """Open each non-empty sheet of the workbook in `stream`, which must be seekable."""
    from openpyxl import load_workbook

    with streams.failures_named(), zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        streams.check_unpacked(size, stream.seek(0, os.SEEK_END))
    check_size(size)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = load_workbook(stream, read_only=True, data_only=True)
    except Exception as error:
        raise InputError("it is not an XLSX workbook, or has a password. Save it again") from error
    with closing(book):
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            prefix = f"{location}sheet {sheet.title}, " if len(book.worksheets) > 1 else location
            if table := _read_sheet(_cells(sheet.iter_rows(values_only=True)), score_header, prefix):
                sheets.append(table)
        yield sheets
