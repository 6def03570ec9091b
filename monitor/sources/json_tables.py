"""Reads JSON Lines, a JSON list, or an API response that wraps such a list, as a table."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from typing import Any

from monitor.errors import InputError
from monitor.sources import streams, tables
from monitor.sources.column_names import FIELD_NAMES, TEXT_AND_TITLE_NAMES, WEIBO_RECORD_KEY
from monitor.sources.post import MAX_LINE_CHARACTERS

Record = dict[str, Any]

MAX_DOCUMENT_CHARACTERS = 200_000_000
HEAD_ROWS = 30  # the records whose keys are the table's names
# Keys whose value holds further records.
WRAPPER_KEYS = (
    "data",
    "children",
    "weibo",
    "statuses",
    "submissions",
    "posts",
    "comments",
    "replies",
    "items",
    "results",
)
# Keys whose object is flattened into `key.name` cells. Other objects, such as a reposted original, are not read.
FLATTENED_KEYS = frozenset(("user", "author", "comment_user", "_meta", "longtext"))

_JSON_START = re.compile(r'\s*(?:\{\s*(?:"|\}|$)|\[\s*(?:[{\]]|$))')
_WRAPPED_LIST = re.compile(rf'"(?:{"|".join(WRAPPER_KEYS)})"\s*:\s*\[(?=\s*\{{)')
_USER_OBJECT = re.compile(r'"user"\s*:\s*(?=\{)')
_SEPARATOR = re.compile(r"[\s,]*")
_NOT_AN_OBJECT = "it is not a JSON object"
_WRAPPER_KEY_SET = frozenset(WRAPPER_KEYS)
_DECODER = json.JSONDecoder(strict=False)


def is_json(head: list[str]) -> bool:
    """A JSON Lines file may start with a damaged line, so a majority of objects in `head` also identifies it."""
    object_count = sum(line.startswith('{"') and line.rstrip().endswith("}") for line in head)
    return bool(_JSON_START.match("".join(line[:200] for line in head))) or object_count > len(head) / 2


def parse_json(line: str) -> Any:
    """Return None if `line` is not JSON."""
    try:
        value, end = _DECODER.raw_decode(line := line.strip())  # `decode` finds the whitespace with two regexes
    except ValueError, RecursionError:
        return None
    return value if end == len(line) else None


def _decode_at(document: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(document, start)
    except ValueError, RecursionError:
        raise InputError(f"it is cut off or damaged after character {start:,}. Export it again") from None


@lru_cache(256)
def _normalise_keys(keys: tuple[str, ...]) -> list[str]:
    return tables.names(keys)


def _get_cells(record: Record, *, flatten: bool = True) -> dict[str, str]:
    cells = {}
    for name, value in zip(_normalise_keys(tuple(record)), record.values(), strict=True):
        if (value_type := type(value)) is str:
            cells[name] = value
        elif value is None:
            cells[name] = ""
        elif value_type is bool:
            cells[name] = "True" if value else "False"
        elif value_type is dict:
            if flatten and name in FLATTENED_KEYS:
                cells |= {f"{name}.{key}": cell for key, cell in _get_cells(value, flatten=False).items()}
        elif value_type is not list:
            cells[name] = str(value) if value == value else ""
    return cells


def _inherit_user(record: Any, user: Any) -> Any:
    """Copy to a record what a Weibo crawler's document says once: the platform, and the author in `user`."""
    if not isinstance(record, dict):
        return record
    user_id = record.get("user_id") or (user.get("id") if isinstance(user, dict) else "")
    return record | {"user_id": user_id, WEIBO_RECORD_KEY: ""}


def _has_text(value: Any) -> bool:
    return isinstance(value, dict) and any(
        isinstance(cell, str) and name in TEXT_AND_TITLE_NAMES
        for name, cell in zip(_normalise_keys(tuple(value)), value.values(), strict=True)
    )


def _names_author(value: Any) -> bool:
    """A `kind` key marks one of Reddit's wrappers, whose records name their authors."""
    return isinstance(value, dict) and ("kind" in value or not FIELD_NAMES["author"].isdisjoint(_get_cells(value)))


def _unwrap_records(value: Any) -> Iterator[Any]:
    """Yield the records in `value`, depth first: itself, or those under its `WRAPPER_KEYS`.

    An InputError stands for a wrapper's other list of texts, which is not read.
    """
    stack = [value]
    while stack:
        value = stack.pop()
        if not isinstance(value, dict) or not any(
            type(value[key]) in (dict, list) for key in value.keys() & _WRAPPER_KEY_SET
        ):
            yield value
            continue
        if value.get("kind") == "more":  # Reddit's placeholder for comments that were not fetched
            continue
        wrapped = {key: value[key] for key in WRAPPER_KEYS if isinstance(value.get(key), dict | list)}
        children = [
            _inherit_user(child, value.get("user")) if key == "weibo" else child
            for key, nested in wrapped.items()
            for child in (nested if isinstance(nested, list) else [nested])
        ]
        if "replies" in value or _has_text(value):
            yield value
            # Replies are often by other people, so those that name no author must not default to the file's owner.
            children = list(filter(_names_author, children))
        else:
            for key, nested in value.items():
                if key not in wrapped and isinstance(nested, list) and any(map(_has_text, nested)):
                    yield InputError(f"its list {key} holds texts and was not read. Save that list as its own file")
        stack += reversed(children)


def _build_row(number: int, record: Any) -> tables.Row:
    if isinstance(record, dict):
        return tables.Row(number, _get_cells(record))
    return tables.Row(number, {}, problem=str(record) if isinstance(record, InputError) else _NOT_AN_OBJECT)


def _read_lines(lines: Iterable[str], line_filter: tables.LineFilter) -> Iterator[tables.Row]:
    for number, line in enumerate(lines, 1):
        if (line_filter.skip_line and line_filter.skip_line(line)) or not line.strip():
            continue
        if not line.isascii() and tables.UNDECODED.search(line):
            yield tables.Row(number, {}, problem=tables.UNDECODED_MESSAGE)
            continue
        value = parse_json(line)
        if type(value) is dict and _WRAPPER_KEY_SET.isdisjoint(value):
            yield tables.Row(number, _get_cells(value))
        else:
            yield from (_build_row(number, record) for record in _unwrap_records(value))


def _join_document(pieces: Iterable[str]) -> str:
    blocks, size = [], 0
    for batch in batched(pieces, 64, strict=False):  # an indented document has millions of short lines
        blocks.append("".join(batch))
        if (size := size + len(blocks[-1])) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                f"it is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for one JSON document. "
                "Save it as JSON Lines"
            )
    return "".join(blocks)


def _decode_values(document: str, start: int) -> Iterator[Any]:
    """Decode top-level values and the items of top-level lists one by one, so that those before any damage are kept."""
    depth = 0
    while (start := _SEPARATOR.match(document, start).end()) < len(document) or depth:  # type: ignore[union-attr]
        if document.startswith(("[", "]") if depth else "[", start):
            depth += 1 if document[start] == "[" else -1
            start += 1
        else:
            value, start = _decode_at(document, start)
            yield value


def _salvage_records(document: str) -> Iterator[Any]:
    """Yield the items that precede the damage in the list that a top-level object wraps."""
    if wrapped := _WRAPPED_LIST.search(document):
        user = _USER_OBJECT.search(document, 0, wrapped.start())
        owner = _decode_at(document, user.end())[0] if user else None
        for value in _decode_values(document, wrapped.end() - 1):
            yield _inherit_user(value, owner) if wrapped[0].startswith('"weibo"') else value


def _decode_document(document: str) -> Iterator[Any]:
    value_count = 0
    try:
        for value in _decode_values(document, 0):
            value_count += 1
            yield value
    except InputError:
        if not value_count:
            yield from _salvage_records(document)
        raise


def _read_document(pieces: Iterable[str]) -> Iterator[tables.Row]:
    document = _join_document(pieces)
    has_undecodable_bytes = tables.UNDECODED.search(document)
    records = (record for value in _decode_document(document) for record in _unwrap_records(value))
    for number, record in enumerate(records, 1):
        row = _build_row(number, record)
        if has_undecodable_bytes and any(map(tables.UNDECODED.search, row.cells.values())):
            row.problem = tables.UNDECODED_MESSAGE
        yield row


def _is_json_lines(head: list[str]) -> bool:
    """A document starts with a list or with an incomplete object. So does JSON Lines whose first line is damaged."""
    first, *rest = [line for line in head if line.strip()]
    if first.lstrip().startswith("[") or len(first) > MAX_LINE_CHARACTERS:
        return False
    if isinstance(parse_json(first), dict):
        return True
    is_wrapper = first.rstrip().endswith(("{", "[", ",")) or _WRAPPED_LIST.search(first)
    return not is_wrapper and any(line.startswith("{") and parse_json(line) for line in rest)


def read_json(head: list[str], pieces: Iterator[str], location: str) -> tables.Table:
    """Return a table whose names are the keys of its first records together, because a record may omit some."""
    line_filter = tables.LineFilter()
    if is_lines := _is_json_lines(head):
        rows = _read_lines(streams.lines(pieces), line_filter)
    else:
        rows = _read_document(pieces)
    sample, rows = streams.peek(rows, HEAD_ROWS)
    names = list(dict.fromkeys(name for row in sample for name in row.cells))
    return tables.Table(names, rows, location, "line" if is_lines else "item", line_filter)
