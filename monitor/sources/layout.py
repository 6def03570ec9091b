"""What the columns of one table mean, and the rules that tell its comments from its submissions."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from monitor.errors import InputError
from monitor.sources import reddit
from monitor.sources.post import Platform

Cells = Mapping[str, str]
Columns = tuple[str, ...]  # alternatives for one field: a row uses the first that is not blank

# How pandas, R and Python write a missing value.
MISSING_VALUES = frozenset(("", "NA", "N/A", "n/a", "nan", "NaN", "NaT", "None", "null", "NULL", "<NA>"))

_COMMENT_KIND = re.compile(r"(?:.*\.)?comments?|t1|reply|评论", re.I)
_SUBMISSION_KIND = re.compile(r"(?:.*\.)?submissions?|t3|posts?", re.I)


def get_value(cells: Cells, columns: Columns) -> str:
    for column in columns:
        if (value := cells.get(column, "").strip()) not in MISSING_VALUES:
            return value
    return ""


def format_options(field: str, columns: Iterable[str]) -> str:
    return " or ".join(f"--column {shlex.quote(f'{field}={column}')}" for column in columns)


def build_ambiguity_error(field: str, columns: list[str]) -> InputError:
    return InputError(
        f"the columns {' and '.join(columns)} differ, and each could be the {field}. "
        f"Give {format_options(field, columns)}"
    )


@dataclass(frozen=True, slots=True)
class ColumnMapping:
    """The columns for one kind of post."""

    author: Columns
    id: Columns
    time: Columns
    title: Columns


class Selection(NamedTuple):
    mapping: ColumnMapping
    text_column: str  # empty if the row has no text
    is_comment: bool | None  # None if nothing in the row tells


@dataclass(frozen=True)
class Layout:
    comment: ColumnMapping
    submission: ColumnMapping
    unclassified: ColumnMapping
    joined_comment: ColumnMapping  # for a comment in a row that also holds its thread
    text: Columns
    full_text: Columns
    comment_text: Columns
    submission_text: Columns
    has_selftext: bool  # then `body` is a comment's
    own_id: Columns
    comment_id: Columns
    thread_id: Columns
    parent_id: Columns
    comment_markers: Columns  # a value in one marks the row's `text` as a comment
    bid: Columns
    link: Columns
    kind: Columns
    time_of_day: Columns  # completes a time column that holds only dates
    edit_time: Columns
    platform_column: Columns
    platform: Platform | None  # implied by the column names
    is_export: bool  # Reddit's own

    @cached_property
    def text_columns(self) -> Columns:
        return (*self.full_text, *self.comment_text, *self.text, *self.submission_text)

    def list_columns(self) -> tuple[tuple[str, str], ...]:
        """Return the (field, column) pairs in use."""
        mappings = (self.unclassified, self.submission, self.comment)
        by_field = {
            "author": [column for mapping in mappings for column in mapping.author],
            "id": self.own_id + self.comment_id or self.bid,
            "thread_id": self.thread_id or self.parent_id[:1],
            "time": [
                *(self.own_id[:1] if self.platform == "weibo" else ()),
                *(column for mapping in mappings for column in mapping.time),
                *self.time_of_day,
            ],
            "edit_time": self.edit_time,
            "title": self.submission.title,
            "text": self.text_columns,
            "platform": self.platform_column,
        }
        return tuple(dict.fromkeys((field, column) for field, columns in by_field.items() for column in columns))

    def _classify_row(self, cells: Cells) -> bool | None:
        """Return whether the row's ids, kind or link mark it as a comment, or None if they do not tell."""
        own_id = get_value(cells, self.own_id).lower()
        if own_id.startswith("t1_") or (self.comment_id and get_value(cells, self.comment_id)):
            return True
        bare_id = own_id.removeprefix("t3_")
        if self.parent_id and get_value(cells, self.parent_id).lower().removeprefix("t3_") not in ("", "0", bare_id):
            return True
        if self.kind and (kind := get_value(cells, self.kind)):
            if _COMMENT_KIND.fullmatch(kind):
                return True
            if _SUBMISSION_KIND.fullmatch(kind):
                return False
        if own_id and self.thread_id and (thread_id := get_value(cells, self.thread_id)):
            return thread_id.lower().removeprefix("t3_") != bare_id
        if self.submission.title and get_value(cells, self.submission.title) == "Comment":
            return True
        if self.comment_markers and get_value(cells, self.comment_markers) and get_value(cells, self.text):
            return True
        for column in self.link:  # a submission's `url` can point to someone's comment, so there the id must match
            fullname = reddit.parse_permalink(cells.get(column, ""))
            if fullname == f"t1_{own_id}" or (column == "permalink" and fullname.startswith("t1_")):
                return True
        return None

    def _find_text_columns(self, cells: Cells) -> list[str]:
        """Return one column for each distinct text in the row."""
        if len(self.text_columns) == 1:  # in the only text column, "NA" is the person's word
            return [*self.text_columns] if cells.get(self.text_columns[0], "").strip() else []
        for column in self.full_text:
            if get_value(cells, (column,)):
                return [column]
        columns_by_text: dict[str, str] = {}
        for column in self.text_columns:
            if text := get_value(cells, (column,)):
                columns_by_text.setdefault(text, column)
        return list(columns_by_text.values())

    def select_columns(self, cells: Cells) -> Selection:
        """Raise InputError if two columns could be the row's own text."""
        is_comment, columns = self._classify_row(cells), self._find_text_columns(cells)
        if is_comment and not self.comment_text and not self.submission_text:
            return Selection(self.comment, _get_single_column(columns), True)
        comment_columns = [column for column in columns if column in self.comment_text]
        has_title = bool(get_value(cells, self.submission.title))
        # Beside a post's text, a column called only `comment` may be the operator's annotation.
        if comment_columns and (is_comment or comment_columns != ["comment"] or set(columns).isdisjoint(self.text)):
            is_joined = has_title or len(columns) > 1
            if is_joined and (has_title or set(columns).isdisjoint(self.text)):
                columns = comment_columns
            return Selection(self.joined_comment if is_joined else self.comment, _get_single_column(columns), True)
        if is_comment:
            own_columns = [column for column in columns if column not in self.submission_text]
            if own_columns or (get_value(cells, self.comment_id) and (self.text or self.comment_text)):
                columns = own_columns
            return Selection(self.comment, _get_single_column(columns), True)
        column = _get_single_column(columns)
        if is_comment is None and column == "body" and self.has_selftext and not get_value(cells, self.submission_text):
            return Selection(self.comment, column, True)
        if is_comment is False or column in self.submission_text or (has_title and not column):
            return Selection(self.submission, column, False)
        return Selection(self.unclassified, column, False if get_value(cells, self.unclassified.title) else None)


def _get_single_column(columns: list[str]) -> str:
    if len(columns) > 1:
        raise build_ambiguity_error("text", columns)
    return columns[0] if columns else ""
