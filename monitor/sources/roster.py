"""Reads a roster of people to enrol, and parses the fields that it shares with the command line."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal
from zoneinfo import available_timezones

from monitor.errors import InputError
from monitor.sources import containers, dates, reddit, roster_columns, tables, weibo

MAX_CELL = 200
# Spellings of an empty cell. Read literally, "none" would enrol a stranger's account.
PLACEHOLDERS = {"-", "--", "—", "/", "n/a", "#n/a", "na", "nan", "no", "none", "null", "无", "没有", "(空)", "(跳过)"}
NAMES = ("user", "cohort", "case_worker")
_YES = re.compile(
    "y|yes|true|1|checked|是的?|(是的? ?)?(我|本人)?(同意|愿意)(参[加与])?|已同意"
    "|(yes )?(i )?(agreed?|consent(ed)?)"
    "( to (take part|participate|monitoring|be(ing)? monitored)( in (this|the) study)?)?"
)
_NO = re.compile(
    "n|no|false|0|unchecked|否|不|拒绝|(否 ?)?(我|本人)?不(同意|愿意).*"
    "|(no )?(i )?(disagree|declined?|(do not|don t) (agree|consent).*)"
)
_TEST_RESPONSES = {("status", "Survey Preview"), ("status", "Survey Test"), ("distributionchannel", "preview")}
_REDCAP_EVENT_COLUMNS = {"redcap_event_name", "redcap_repeat_instrument", "event_name", "repeat_instrument"}


def label(typed: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", typed).split())
    if re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", label):
        raise InputError("holds a control character. Type it again")
    return label


@cache
def _get_zone_names() -> dict[str, str]:
    """Names such as EST are fixed offsets that ignore daylight saving, so they are left out."""
    return {name.lower(): name for name in available_timezones() if "/" in name or name == "UTC"}


def parse_timezone(typed: str) -> str:
    if not (name := _get_zone_names().get("_".join(typed.lower().split()))):
        raise InputError("is not an IANA time zone. Write it as in Asia/Shanghai or America/New_York")
    return name


def _parse_weibo(typed: str) -> str:
    """A uid in exponent notation is accepted only if it has every digit."""
    match = re.fullmatch(r"([0-9])\.([0-9]+)E\+?([0-9]{1,2})", typed, re.I)
    return weibo.handle(match[1] + match[2] if match and len(match[2]) == int(match[3]) else typed)


FIELDS: dict[str, Callable[[str], Any]] = {
    "user": label,
    "reddit": reddit.handle,
    "weibo": _parse_weibo,
    "consent_date": dates.day,
    "consent_ref": label,
    "consent_from": dates.day,
    "consent_until": dates.day,
    "cohort": label,
    "case_worker": label,
    "timezone": parse_timezone,
}


@dataclass(frozen=True, slots=True)
class RosterRow:
    location: str
    details: dict[str, Any]
    problem: str = ""
    kind: Literal["consent", "declined", "skipped"] = "consent"

    @property
    def user(self) -> str:
        return str(self.details.get("user", ""))


def parse(cells: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of the fields that are not blank."""
    details = {}
    for name, cell in cells.items():
        if len(typed := cell.strip()) > MAX_CELL:
            raise InputError(f"{name} is over the limit of {MAX_CELL} characters. Shorten it")
        try:
            if typed and (name in NAMES or typed.lower() not in PLACEHOLDERS):
                details[name] = FIELDS[name](typed)
        except InputError as error:
            raise InputError(f"{name} {typed!r} {error}") from None
    return details


def _parse_answer(cell: str) -> bool | None:
    """Return None unless `cell` is an unqualified yes or no."""
    text = unicodedata.normalize("NFKC", cell[:MAX_CELL]).lower().strip().removesuffix(".0")
    text = " ".join(re.sub(r"[,.!。'’]|\s[-–—]\s", " ", text).split())
    return True if _YES.fullmatch(text) else False if _NO.fullmatch(text) else None


def _parse_identity(cells: Mapping[str, str]) -> dict[str, Any]:
    """Return whichever of the user and the handles are valid. A person who declines often leaves the rest empty."""
    details: dict[str, Any] = {}
    for field in cells.keys() & {"user", "reddit", "weibo"}:
        with suppress(InputError):
            details |= parse({field: cells[field]})
    return details


def _has_no_enrolment(row: tables.Row, columns: Mapping[str, str]) -> bool:
    """Return whether `row` is a Qualtrics test response, or a REDCap record's row for another event or form."""
    if "responseid" in row.cells:
        return not _TEST_RESPONSES.isdisjoint(row.cells.items())
    return not _REDCAP_EVENT_COLUMNS.isdisjoint(row.cells) and not any(
        row.cells.get(name, "").strip() for name in columns.values() if name != columns["user"]
    )


def _parse_row(row: tables.Row, columns: Mapping[str, str], location: str) -> RosterRow:
    try:
        present = {field: name for field, name in columns.items() if name in row.cells}
        cells = dict(zip(present, row.require(*present.values()), strict=True))
        if row.surplus:
            raise InputError("it has more cells than the header. Put values that hold the separator in quotation marks")
        if _has_no_enrolment(row, columns):
            return RosterRow(location, {}, kind="skipped")
        if "consent" in columns:
            cell = cells.pop("consent", "").strip()
            if (answer := _parse_answer(cell)) is None:
                raise InputError(f"{columns['consent']} must be yes or no; got {cell[:MAX_CELL]!r}")
            if not answer:
                return RosterRow(location, _parse_identity(cells), kind="declined")
        return RosterRow(location, parse(cells))
    except InputError as error:
        return RosterRow(location, {}, str(error))


def _split_survey_headers(rows: list[tables.Row]) -> tuple[dict[str, str], list[tables.Row]]:
    """Return the question for each column, and the data rows.

    Below its header, Qualtrics writes a row of questions and, in CSV, a row of import ids.
    """
    labels = dict(zip(rows[0].cells, tables.names(rows[0].cells.values()), strict=True)) if rows else {}
    for index, row in enumerate(rows[:2]):
        if any(cell.lstrip().startswith('{"ImportId"') for cell in row.cells.values()):
            return labels if index else {}, rows[index + 1 :]
    if labels.get("responseid") == "response_id" or labels.get("startdate") == "start_date":
        return labels, rows[1:]
    return {}, rows


def _read_table(table: tables.Table, overrides: Mapping[str, str], report: Callable[[str], None]) -> list[RosterRow]:
    labels, rows = _split_survey_headers(list(table.rows))
    names = list(dict.fromkeys(name for row in rows for name in row.cells)) if table.is_json else table.names
    columns = roster_columns.map_columns(names, labels, overrides)
    unread = roster_columns.list_unread(names, columns)
    for name in () if "consent" in columns or "consent" in overrides else unread:
        if roster_columns.may_ask_consent(name, labels.get(name, "")) and any(
            _parse_answer(row.cells.get(name, "")) is not None for row in rows
        ):
            raise InputError(
                f"the column {name} may record consent to monitoring. "
                f"Add --column 'consent={name}' if it does, or --column consent= if it does not"
            )
    if unread or any(field != name for field, name in columns.items()):
        used = ", ".join(field if field == name else f"{field}={name}" for field, name in columns.items())
        report(f"{table.sheet}columns read: {used}" + (f"; not read: {', '.join(unread)}" if unread else ""))
    return [_parse_row(row, columns, table.locate_row(row)) for row in rows]


def _find_tables(path: Path, encoding: str, overrides: Mapping[str, str]) -> Iterator[tables.Table]:
    """Yield the tables with two fields or more. If there is none, raise an error that names the missing columns."""

    def score_header(names: list[str]) -> int:
        """Qualtrics's first row outranks its row of questions, and exact names outrank aliases."""
        if "responseid" in names:
            return 100
        field_count = roster_columns.count_fields(names, overrides)
        exact_names = {*FIELDS, *filter(None, overrides.values())}.intersection(names)
        return field_count + 3 * len(exact_names) if field_count > 1 else 0

    table = None
    for table in containers.read_tables(path, encoding, score_header):
        yield table
    if table:
        return
    for table in containers.read_tables(path, encoding, lambda names: sum(map(bool, names)) > 1):
        if "".join(table.names).isprintable():
            roster_columns.map_columns(table.names, {}, overrides)
    raise InputError(
        f"it has no header with {', '.join(roster_columns.REQUIRED)} and reddit or weibo. "
        "Save it as CSV or XLSX; if it is CSV but not in UTF-8, add --encoding (such as gbk or utf-16)"
    )


def read(
    path: Path,
    encoding: str,
    overrides: Mapping[str, str] | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> list[RosterRow]:
    """Return every row, or raise InputError if any table's columns are unclear. `report` receives the columns used."""
    overrides = overrides or {}
    try:
        return [
            row for table in _find_tables(path, encoding, overrides) for row in _read_table(table, overrides, report)
        ]
    except InputError as error:
        raise InputError(f"Cannot import {path}: {error}.") from None
