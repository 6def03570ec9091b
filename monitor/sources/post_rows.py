"""Converts one row to a post, given the layout of its table."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from monitor.errors import InputError
from monitor.sources import dates, reddit, weibo
from monitor.sources.column_names import GROUPS
from monitor.sources.layout import MISSING_VALUES, Cells, ColumnMapping, Layout, Selection, get_value
from monitor.sources.post import Accounts, Dropped, Item, Platform, Post, Reading, Reason, is_platforms_id
from monitor.sources.tables import Row

PLATFORM_NAMES: dict[str, Platform] = {"reddit": "reddit", "weibo": "weibo", "sina weibo": "weibo", "微博": "weibo"}
HANDLE_PARSERS: dict[Platform, Callable[[str], str]] = {"reddit": reddit.handle, "weibo": weibo.handle}
MAX_ID_LENGTH = 200

_NOT_ENROLLED = Dropped(Reason.NOT_ENROLLED)
_ROUNDED_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)?E[+-]?[0-9]+")
_ROW_NUMBER = re.compile(r"[0-9]{1,5}(?:\.0)?|[0-9]+(?:_[0-9]+)+")  # or RedditExtractoR's position in a thread
_BARE_ID = re.compile(r"\w{1,32}", re.ASCII)
_EARLY_YEAR = re.compile(r"20(?:09|10|11)")  # a post of these years may have an id that holds no time


def _check_label(value: str) -> str:
    if len(value) > MAX_ID_LENGTH or not value.isprintable():
        raise InputError(f"its id is longer than {MAX_ID_LENGTH} characters, or has a control character")
    return value


class RowParser:
    """`get_owner` returns the accounts for rows without an author column, or raises InputError."""

    def __init__(self, layout: Layout, reading: Reading, get_owner: Callable[[], Accounts], *, is_json: bool) -> None:
        self.layout, self.reading, self.get_owner, self.is_json = layout, reading, get_owner, is_json
        self.find_accounts = lru_cache(2**14)(self._find_accounts)
        # The crawlers' rows need not match their header, except in the first cells.
        self.is_crawler = layout.platform == "weibo"
        self.maybe_escaped = layout.platform == "reddit" and not layout.is_export
        self.read_titles: set[str] = set()
        self.last_thread: tuple[str, ...] = ()
        # A joined table also holds each thread's submission, if it names that author separately.
        self.has_threads = layout.submission.author[:1] != layout.comment.author[:1]

    def _find_accounts(self, value: str, column: str) -> Accounts:
        """Return the enrolled accounts that an author cell can mean."""
        if value in self.reading.people and (column == "user" or column == self.reading.columns.get("author")):
            return self.reading.people[value]
        handles: dict[Platform, str] = {}
        for platform, parse in HANDLE_PARSERS.items():
            with suppress(InputError):
                handles[platform] = parse(value)
        if not handles:
            raise InputError(f"its column {column} holds no Reddit name, Weibo uid or profile link")
        # Digits are a valid Reddit name too, so a platform's own table names only that platform's accounts.
        is_restricted = self.layout.platform and not self.layout.platform_column and column not in GROUPS["account"]
        return {
            platform: handle
            for platform, handle in handles.items()
            if handle in self.reading.enrolled.get(platform, ())
            and (not is_restricted or platform == self.layout.platform)
        }

    def _get_accounts(self, cells: Cells, mapping: ColumnMapping) -> Accounts | Dropped:
        for column in mapping.author:
            if (value := cells.get(column, "").strip()) == "[deleted]":
                return Dropped(Reason.DELETED)
            if value not in MISSING_VALUES:
                return self.find_accounts(value, column) or _NOT_ENROLLED
        if self.is_crawler and "_id" in cells:  # nghuyong/WeiboSpider names the author in the link
            if not (uid := weibo.find_link_uid(get_value(cells, self.layout.link))):
                raise InputError("it names no author")
            return self.find_accounts(uid, "url") or _NOT_ENROLLED
        if not mapping.author:
            return self.get_owner()
        if self.layout.platform == "reddit":  # PRAW leaves a deleted account blank
            return Dropped(Reason.NO_AUTHOR)
        if self.is_crawler and self.is_json:  # weiboSpider leaves `user_id` blank
            return self.get_owner()
        raise InputError("it names no account. Fill that in, or leave the column out and give --user")

    def _get_platform(self, cells: Cells, accounts: Accounts, post_id: str) -> Platform:
        if self.layout.platform_column and (name := get_value(cells, self.layout.platform_column).lower()):
            if name not in PLATFORM_NAMES:
                raise InputError(f"its column {self.layout.platform_column[0]} is neither reddit nor weibo")
            return PLATFORM_NAMES[name]
        if len(accounts) == 1:
            return next(iter(accounts))
        if is_platforms_id(post_id):
            return "weibo" if post_id.isdigit() else "reddit"
        if self.layout.platform:
            return self.layout.platform
        raise InputError("it could be from Reddit or from Weibo. Add a column platform")

    def _get_time(self, cells: Cells, mapping: ColumnMapping, platform: Platform) -> datetime:
        if not mapping.time:
            raise InputError("its id holds no time, and there is no time column")
        column = mapping.time[0]
        if len(mapping.time) > 1:
            column = next((name for name in mapping.time if get_value(cells, (name,))), column)
        value = cells.get(column, "")
        if self.layout.time_of_day and column == self.layout.comment.time[0]:
            value = f"{value.removesuffix(dates.MIDNIGHT)} {get_value(cells, self.layout.time_of_day)}"
        try:
            return self._parse_time(value, column, platform)
        except InputError as error:
            raise InputError(f"its column {column} {error}") from None

    def _parse_time(self, value: str, column: str, platform: Platform) -> datetime:
        if "utc" in column or self.layout.is_export:
            return dates.instant(value, UTC)
        return dates.instant(value, weibo.BEIJING if platform == "weibo" else self.reading.zone)

    def _get_edit_time(self, cells: Cells, platform: Platform) -> datetime | None:
        """The column can also be a flag, so a value that is not a time is ignored."""
        for column in self.layout.edit_time:
            if len(value := cells.get(column, "")) > len("False"):
                with suppress(InputError):
                    return self._parse_time(value, column, platform)
        return None

    def _get_reddit_id(self, cells: Cells, selection: Selection, value: str) -> str:
        """Return the fullname if the row surely has one, or else the table's own label."""
        mapping, text_column, is_comment = selection
        if value[:3].lower() in ("t1_", "t3_"):
            return "" if is_comment and value[1] == "3" else _check_label(value.lower())
        is_submission_id = bool(mapping.id) and mapping.id[0] in GROUPS["submission_id"]
        if is_comment and is_submission_id and "id" not in self.reading.columns:
            value = ""
        if "E" in value and _ROUNDED_NUMBER.fullmatch(value):  # a spreadsheet takes the id 12e5 for a number
            value = ""
        if self.layout.platform != "reddit" and not is_comment:
            return _check_label(value)
        if is_comment is None and not is_submission_id and (text_column == "body" or self.layout.unclassified.title):
            is_comment = True
        if not value or (value[0].isdigit() and _ROW_NUMBER.fullmatch(value)):
            fullname = reddit.parse_permalink(cells.get("permalink", "")) or cells.get("name", "")
            if fullname.startswith("t1_" if is_comment else "t3_") and is_platforms_id(fullname):
                return fullname
            if not self.layout.is_export:
                return value
        if is_comment is not None and _BARE_ID.fullmatch(value):
            return f"{'t1' if is_comment else 't3'}_{value.lower()}"
        return _check_label(value)

    def _parse_reddit(self, cells: Cells, selection: Selection, author: str, id_value: str) -> Item:
        mapping, text_column, is_comment = selection
        item = reddit.build_item(
            self._get_reddit_id(cells, selection, id_value),
            author,
            self._get_title(cells, mapping) if mapping.title else "",
            cells[text_column] if text_column else "",
            lambda: (self._get_time(cells, mapping, "reddit"), self._get_edit_time(cells, "reddit")),
            is_deleted=cells.get("_meta.was_deleted_later") in ("True", "TRUE", "true")
            or cells.get("removed_by_category") in reddit.DELETION_CATEGORIES,
            maybe_escaped=self.maybe_escaped,
        )
        if is_comment and (thread_id := cells.get("post_id", "")).startswith("t3_") and isinstance(item, Post):
            return replace(item, thread_id=thread_id)
        return item

    def _get_title(self, cells: Cells, mapping: ColumnMapping) -> str:
        for column in mapping.title:
            if get_value(cells, (column,)):
                self.read_titles.add(column)
                return cells[column]
        return ""

    def _get_weibo_identity(self, cells: Cells, mapping: ColumnMapping, value: str) -> tuple[str, datetime]:
        """Return the id and the time. A crawler's times depend on its version and clock, so there the id gives both."""
        if not self.is_crawler or _EARLY_YEAR.search(get_value(cells, mapping.time)):
            created_at = None
            with suppress(InputError):
                created_at = self._get_time(cells, mapping, "weibo")
            if created_at and (not self.is_crawler or created_at < weibo.TIMED_IDS_SINCE):
                with suppress(InputError):
                    mid = self._get_mid(cells, mapping, value)
                    if abs(weibo.created_at(mid) - created_at) < timedelta(days=2):
                        return mid, created_at
                return self._get_weibo_label(value), created_at
        if self.is_crawler:
            try:
                mid = self._get_mid(cells, mapping, value)
            except InputError:
                if value.isdigit() and len(value) == weibo.MID_DIGITS:
                    raise
            else:
                if (created_at := weibo.created_at(mid)) >= weibo.TIMED_IDS_SINCE or not mapping.time:
                    return mid, created_at
        return self._get_weibo_label(value), self._get_time(cells, mapping, "weibo")

    def _get_mid(self, cells: Cells, mapping: ColumnMapping, value: str) -> str:
        bid = get_value(cells, self.layout.bid) or value
        if self.is_json or not self.layout.bid:
            with suppress(InputError):
                return weibo.exact_id(value, bid)
            return weibo.exact_id(weibo.find_link_id(get_value(cells, self.layout.link)), "")
        return weibo.post_id(cells.get(mapping.id[0], "") if mapping.id else "", bid)

    def _get_weibo_label(self, value: str) -> str:
        if _ROUNDED_NUMBER.fullmatch(value.upper()):
            raise InputError(
                "its id was rounded by a spreadsheet program. Format that column as text, and fill it again"
            )
        return _check_label(value)

    def _parse_weibo(self, cells: Cells, selection: Selection, author: str, id_value: str) -> Post:
        mapping, text_column, _ = selection
        post_id, created_at = self._get_weibo_identity(cells, mapping, id_value)
        text = cells[text_column] if text_column else ""
        if (
            "是否为原创微博" in cells
            or "微博id" in cells
            or (self.is_crawler and text_column == "content" and not id_value.isdigit())
        ):
            text = weibo.strip_spider_markup(text)
        text, truncated = weibo.own_text(text)
        if title := self._get_title(cells, mapping):
            text = reddit.joined(title, text)
        return Post("weibo", post_id, author, created_at, text, truncated, self._get_edit_time(cells, "weibo"))

    def _check_cells(self, row: Row, selection: Selection) -> None:
        mapping, text_column, _ = selection
        if self.is_json:
            if not text_column and all(column not in row.cells for column in self.layout.text_columns + mapping.title):
                raise InputError("it has no text")
            return
        if row.surplus and not self.is_crawler:
            raise InputError("it has more cells than the header. Put text that holds the separator in quotation marks")
        if not text_column or mapping.title or not row.cells[text_column].isascii():
            titles = (column for column in mapping.title if column in row.cells)
            row.require(text_column or (*self.layout.text_columns, *mapping.title, *row.cells)[0], *titles)

    def _parse_selection(self, row: Row, selection: Selection) -> Item:
        cells = row.cells
        accounts = self._get_accounts(cells, selection.mapping)
        if isinstance(accounts, Dropped):
            return accounts
        self._check_cells(row, selection)
        id_value = get_value(cells, selection.mapping.id).lstrip("'")
        platform = self._get_platform(cells, accounts, id_value)
        if platform not in accounts:
            return _NOT_ENROLLED
        parse = self._parse_weibo if platform == "weibo" else self._parse_reddit
        return parse(cells, selection, accounts[platform], id_value)

    def parse_row(self, row: Row) -> Item:
        """Raise InputError if the row is broken."""
        if row.problem:
            raise InputError(row.problem)
        return self._parse_selection(row, self.layout.select_columns(row.cells))

    def parse_thread(self, row: Row) -> Item | None:
        """Return the submission beside a comment in a joined table, once, if its author is enrolled."""
        layout, cells = self.layout, row.cells
        mapping = replace(layout.submission, author=layout.submission.author[:1])
        if not layout.comment_id:  # then `id` is the comment's
            mapping = replace(mapping, id=layout.thread_id)
        author, title = get_value(cells, mapping.author), get_value(cells, mapping.title)
        thread = (author, title, get_value(cells, mapping.id))
        selection = layout.select_columns(cells)
        if not (author and title and selection.is_comment) or thread == self.last_thread:
            return None
        self.last_thread = thread
        columns = [column for column in layout.submission_text + layout.text if column != selection.text_column]
        text_column = next((column for column in columns if get_value(cells, (column,))), "")
        item = self._parse_selection(row, Selection(mapping, text_column, False))
        if isinstance(item, Post) and not columns:  # the table has only the title
            return replace(item, truncated=True)
        return None if isinstance(item, Dropped) else item
