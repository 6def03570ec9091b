"""Reads a table of posts: resolves its layout, yields one item for each row, and reports the columns used."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache

from monitor.errors import InputError
from monitor.sources import columns, streams, weibo
from monitor.sources.column_names import AUTHOR_NAME, KNOWN_NAMES, TEXT_AND_TITLE_NAMES
from monitor.sources.layout import Cells, Layout, format_options, get_value
from monitor.sources.post import Accounts, ColumnReport, Dropped, Item, Post, Reading, Reason
from monitor.sources.post_rows import RowParser
from monitor.sources.tables import Row, Table

SAMPLE_ROWS = 1000
UNREAD_CHECK_INTERVAL = 101  # past the sample, in rows; a row that gave no text is always checked

_AUTHOR_VALUE = re.compile(r'"author": ?"([\w-]+|\[deleted\])"')
_IDENTIFIERS = KNOWN_NAMES - TEXT_AND_TITLE_NAMES
_TOTALS_ROW = re.compile(r"(?:(?:grand |sub)?totals?|sum|[合总小共]计)[\W\d]*+(?:(?:rows|posts|comments|条)\W*)?", re.I)


class _UnenrolledFilter:
    """Counts the complete lines of a Reddit dump that name no enrolled account, so that they need not be parsed."""

    def __init__(self, enrolled: Container[str]) -> None:
        self.enrolled, self.unenrolled_count, self.deleted_count = enrolled, 0, 0

    def skip_line(self, line: str) -> bool:
        authors = _AUTHOR_VALUE.findall(line)
        # Several authors mean a crosspost, or several records in one line.
        if len(authors) != 1 or authors[0].lower() in self.enrolled:
            return False
        if not (line.endswith("}\n") or line.rstrip().endswith("}")):
            return False
        if authors[0] == "[deleted]":
            self.deleted_count += 1
        else:
            self.unenrolled_count += 1
        return True

    def get_counts(self) -> list[Dropped]:
        counts = {Reason.NOT_ENROLLED: self.unenrolled_count, Reason.DELETED: self.deleted_count}
        return [Dropped(reason, count=count) for reason, count in counts.items() if count]


class TableReader:
    """The constructor raises InputError for an ambiguous table, so that nothing of its file is stored."""

    def __init__(self, table: Table, file_stem: str, reading: Reading) -> None:
        self.table, self.file_stem, self.reading = table, file_stem, reading
        sample, self.rows = streams.peek(table.rows, SAMPLE_ROWS)
        self.sample = [row.cells for row in sample if not row.problem and not row.surplus]
        self.names = table.names
        if table.is_json:
            self.names = list(dict.fromkeys(name for cells in self.sample for name in cells))
        self.unread: dict[str, None] = {}
        self._resolve_layout()
        if not self.layout.unclassified.author and not (self.layout.platform == "weibo" and "_id" in self.names):
            self._get_owner()

    def _resolve_layout(self) -> None:
        self.layout: Layout = columns.resolve_layout(self.names, self.sample, self.reading.columns)
        self.parser = RowParser(self.layout, self.reading, cache(self._get_owner), is_json=self.table.is_json)
        self.absent_names = KNOWN_NAMES.difference(self.names) if self.table.is_json else set()
        self.accounted = _IDENTIFIERS | {column for _, column in self.layout.list_columns()}
        for cells in self.sample:
            self._note_unread_columns(cells)

    def _get_owner(self) -> Accounts:
        owner, platform = self.reading.owner, self.layout.platform
        if platform == "weibo":
            return {"weibo": weibo.file_author(self.file_stem, owner)}
        if owner is None and self.layout.is_export:
            raise InputError(
                "a Reddit export does not say whose it is. Give --user, or use that user's inbox directory"
            )
        if owner is None:
            candidates = [name for name in self.names if AUTHOR_NAME.search(name) and name not in KNOWN_NAMES]
            options = format_options("author", candidates[:5] or ["HEADER"])
            raise InputError(f"no column has a known name for the author. Give --user or {options}")
        if platform == "reddit" and not self.layout.platform_column:
            if "reddit" not in owner:
                raise InputError(
                    "it is from Reddit, but that user has no Reddit account. Add it with `monitor users edit`"
                )
            return {"reddit": owner["reddit"]}
        return owner

    def _note_unread_columns(self, cells: Cells) -> None:
        unread = columns.find_text_columns(cells, self.accounted)
        # Unless the row is known to be a comment, a title that was not read may be the author's.
        if self.layout.submission.title != self.layout.unclassified.title and "title" not in self.reading.columns:
            with suppress(InputError):
                if self.layout.select_columns(cells).is_comment is None:
                    unread += [column for column in self.layout.submission.title if get_value(cells, (column,))]
        self.unread |= dict.fromkeys(unread)
        self.accounted.update(unread)

    def _build_report(self) -> ColumnReport:
        unread = tuple(column or "(unnamed)" for column in self.unread)
        # The titles in a table of comments are the threads', and were not read.
        used = (pair for pair in self.layout.list_columns() if pair[0] != "title" or pair[1] in self.parser.read_titles)
        return ColumnReport(self.table.sheet, tuple(used), unread)

    def _parse_row(self, row: Row) -> tuple[Item, ...]:
        try:
            if self.absent_names and not self.absent_names.isdisjoint(row.cells):  # JSON records need not share keys
                self.names = list(dict.fromkeys([*self.names, *row.cells]))
                self.sample.append(row.cells)
                self._resolve_layout()
            item = self.parser.parse_row(row)
            thread = self.parser.parse_thread(row) if self.parser.has_threads else None
        except InputError as error:
            if not row.surplus and _TOTALS_ROW.fullmatch(" ".join(row.cells.values()).strip()):
                return (Dropped(Reason.TOTALS),)
            return (Dropped(Reason.BROKEN, f"{self.table.locate_row(row)}: {error}"),)
        if row.number % UNREAD_CHECK_INTERVAL == 0 or (isinstance(item, Post) and not item.text):
            self._note_unread_columns(row.cells)
        if thread is None:
            return (item,)
        return (thread,) if item == Dropped(Reason.NOT_ENROLLED) else (thread, item)

    def read_items(self) -> Iterator[Item | ColumnReport]:
        unenrolled = _UnenrolledFilter(self.reading.enrolled.get("reddit", ()))
        is_dump = self.layout.platform == "reddit" and not self.layout.platform_column
        if (
            self.table.line_filter
            and is_dump
            and "author" not in self.reading.columns  # then a cell can be a user's name instead of a handle
            and self.layout.comment.author == self.layout.submission.author == ("author",)
        ):
            self.table.line_filter.skip_line = unenrolled.skip_line
        failure = None
        try:
            for row in self.rows:
                yield from self._parse_row(row)
        except InputError as error:  # the file is damaged from here on
            failure = error
        yield from unenrolled.get_counts()
        yield self._build_report()
        if failure:
            raise failure
