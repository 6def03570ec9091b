"""Reads files of labelled posts: JSON Lines, CSV, XLSX, and the labelled people of WU3D and SWDD."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.jsonlines import records
from monitor.sources import containers, streams, tables
from monitor.sources.post import storable
from monitor.training import people


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    label: str  # in lower case
    person: str = ""
    created_utc: str = ""  # as the file has it


def _row(values: Mapping[str, Any], labelled: bool) -> Row:
    values = dict(zip(tables.names(values), values.values(), strict=True))
    cells = {name: "" if values.get(name) is None else str(values[name]).strip() for name in Row.__slots__}
    if labelled and not cells["label"]:
        raise InputError("it has no label. Add one, or remove it")
    return Row(**cells | {"text": storable(cells["text"]), "label": cells["label"].lower().removesuffix(".0")})


def _table_rows(path: Path, encoding: str, labelled: bool) -> Iterator[Row]:
    needed = ["text", "label"] if labelled else ["text"]

    def is_header(names: list[str]) -> bool:
        return set(needed) <= set(names)

    found = False
    for table in containers.read_tables(path, encoding, is_header):
        found = True
        if doubled := [name for name in Row.__slots__ if table.names.count(name) > 1]:
            raise InputError(f"it has the column {doubled[0]} twice. Remove one")
        for row in table.rows:
            try:
                row.require(*needed)
                if row.surplus:
                    raise InputError("it has more cells than the header. Put its text in quotation marks")
                yield _row(row.cells, labelled)
            except InputError as error:
                raise InputError(f"{table.sheet}row {row.number}: {error}") from None
    if not found:
        raise InputError(f"it is not JSON Lines, and has no header with {' and '.join(needed)}")


def read(path: Path, encoding: str = "utf-8", *, labelled: bool = True) -> list[Row]:
    try:
        with streams.failures_named(), path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(4000).lstrip()
        if not start.startswith(("{", "[")):
            return list(_table_rows(path, encoding, labelled))
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}.") from None
    found = []
    for number, values in enumerate(people.rows(path, start) if people.recognises(start) else records(path, "text"), 1):
        try:
            found.append(_row(values, labelled))
        except InputError as error:
            raise InputError(f"Cannot use {path}: post {number}: {error}.") from None
    return found
