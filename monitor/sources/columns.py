"""Decides what each column of a table means, from its names and a sample of its rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, timedelta
from functools import lru_cache, partial
from itertools import islice

from monitor.errors import InputError
from monitor.sources import dates, reddit, reddit_export, weibo
from monitor.sources.column_names import (
    AUTHOR_NAME,
    FIELD_NAMES,
    FIELDS,
    GROUPS,
    KNOWN_NAMES,
    METADATA_NAME,
    REDDIT_MARKERS,
    TEXT_NAME,
    TIME_NAME,
    WEIBO_MARKERS,
)
from monitor.sources.layout import (
    Cells,
    ColumnMapping,
    Columns,
    Layout,
    build_ambiguity_error,
    format_options,
    get_value,
)
from monitor.sources.post import Platform

VALUES_INSPECTED = 20  # per column, to tell its type
SAME_TIME, SAME_DATE = timedelta(minutes=1), timedelta(days=2)

_PROSE = re.compile(r"[^\W\d_]{2}\S{0,20} \S{1,20} \S{0,20}[^\W\d_]{2}|[\u3400-\u9fff]{4}")
_WORD = re.compile(r"[^\W\d_]")
_PLATFORM_ID = re.compile(r"'?(?:t[13]_\w+|[0-9]{16}|(?=.*[a-z])[0-9a-z]{5,9})", re.I)
_REDDIT_ID = re.compile(r"'?(?=.*[a-z])\w{1,16}", re.I)  # shorter than a UUID or a MongoDB ObjectId
_NOT_OWN_AUTHOR = re.compile(r"flair|link|parent|retweet|reply|at_users|^is_|^源|[@特]用户|数$|count$")


def score_header(names: list[str], overrides: Mapping[str, str]) -> int:
    """Return how many of the main fields `names` has a column for."""
    return sum(
        not FIELD_NAMES[field].isdisjoint(names) or (overrides.get(field) or None) in names
        for field in ("author", "id", "time", "title", "text")
    )


@lru_cache(1024)
def _get_text_pattern(column: str) -> re.Pattern[str] | None:
    """Return what a value of `column` must match to look like text, or None if `column` is metadata."""
    if METADATA_NAME.search(column):
        return None
    return _WORD if TEXT_NAME.search(column) else _PROSE


def find_text_columns(cells: Cells, ignored: Collection[str]) -> list[str]:
    """Return the columns, other than `ignored` and known metadata, whose value looks like someone's words."""
    return [
        column
        for column, value in cells.items()
        if value
        and column not in ignored
        and (pattern := _get_text_pattern(column))
        and pattern.search(get_value(cells, (column,))[:1000])
        and value not in ("True", "False")
        and not dates.is_time(value)
    ]


def _detect_platform(names: Collection[str]) -> Platform | None:
    if not REDDIT_MARKERS.isdisjoint(names) or reddit_export.is_header(names):
        return "reddit"
    if not WEIBO_MARKERS.isdisjoint(names) or {"_id", "content"} <= set(names):
        return "weibo"
    return "reddit" if {"author", "created_utc"} <= set(names) and not {"body", "title"}.isdisjoint(names) else None


def _parse_handle(value: str, *, uid_only: bool = False) -> str:
    """Return "" if `value` is not an account."""
    for parse in (weibo.handle,) if uid_only else (weibo.handle, reddit.handle):
        with suppress(InputError):
            return parse(value)
    return ""


class _Resolver:
    def __init__(self, names: Sequence[str], sample: Sequence[Cells], overrides: Mapping[str, str]) -> None:
        self.names, self.sample, self.overrides = names, sample, overrides
        self.platform = _detect_platform(names)
        claimed = set(overrides.values())
        self.groups = {
            group: tuple(name for name in known if name in names and name not in claimed)
            for group, known in GROUPS.items()
        }
        self.has_selftext = not set(GROUPS["submission_text"]).isdisjoint(names)
        if "subject" in names and "thread_id" in names and "subject" not in claimed:  # 4CAT
            self.groups["title"] += ("subject",)
        if "note_id" in names and "create_date_time" in names:  # MediaCrawler's create_time can be 8 hours late
            self.groups["creation_time"] = tuple(name for name in self.groups["creation_time"] if name != "create_time")
        for field, header in overrides.items():
            self._apply_override(field, header)
        for group in ("comment_text", "text"):  # in Weibo tables, `comment` and `post` can be counts
            self.groups[group] = tuple(column for column in self.groups[group] if not self._is_count(column))

    def _apply_override(self, field: str, header: str) -> None:
        if header and header not in self.names:
            raise InputError(f"it has no column {header}, which {format_options(field, [header])} names")
        groups = FIELDS[field] or ("parent_id",)
        self.groups |= dict.fromkeys(groups, ())
        # A text column keeps its own group, because that tells whether it is a comment's.
        target = next((group for group in groups if field == "text" and header in GROUPS[group]), groups[0])
        self.groups[target] = (header,) if header else ()

    def get_values(self, column: str) -> list[str]:
        return list(islice(filter(None, (get_value(cells, (column,)) for cells in self.sample)), VALUES_INSPECTED))

    def _is_count(self, column: str) -> bool:
        if column not in ("comment", "post") or len(FIELD_NAMES["text"].intersection(self.names)) < 2:
            return False
        values = self.get_values(column)
        return bool(values) and not any(map(_WORD.search, values))

    def get_pairs(self, first: str, second: str) -> list[tuple[str, str]]:
        """Return the two columns' values in the rows that have both."""
        pairs = ((get_value(cells, (first,)), get_value(cells, (second,))) for cells in self.sample)
        return [pair for pair in pairs if all(pair)]

    def _keep_fallbacks(self, columns: Sequence[str]) -> Columns:
        """Keep the first column, and those that only fill its blanks, as in two concatenated tables."""
        return (*columns[:1], *(column for column in columns[1:] if not self.get_pairs(columns[0], column)))

    def resolve_author(self) -> Columns:
        by_name, by_uid = self.groups["author_name"], self.groups["author_uid"]
        usable_uids = [
            column for column in by_uid if any(_parse_handle(value, uid_only=True) for value in self.get_values(column))
        ]
        usable_names = [column for column in by_name if any(map(_parse_handle, self.get_values(column)))]
        candidates = {
            "reddit": usable_names,
            "weibo": usable_uids or usable_names,
            None: usable_names + usable_uids,
        }[self.platform]
        if self.groups["account"] or not candidates:
            columns = [*self.groups["account"], *by_name, *by_uid, *self.groups["participant"]]
            return self._keep_fallbacks(sorted(columns, key=lambda column: not self.get_values(column)))
        for column in candidates[1:]:
            parse = partial(_parse_handle, uid_only=self.platform == "weibo")
            if any(len(set(map(parse, pair)) - {""}) > 1 for pair in self.get_pairs(candidates[0], column)):
                raise build_ambiguity_error("author", [candidates[0], column])
        unsampled = (column for column in (*by_name, *by_uid) if not self.get_values(column))
        return (*candidates, *unsampled)

    def check_no_author_column(self) -> None:
        """Without an author column every row goes to the file's owner, so a column of several people is an error."""
        for column in self.names:
            if not AUTHOR_NAME.search(column) or _NOT_OWN_AUTHOR.search(column) or column in KNOWN_NAMES:
                continue
            if len({get_value(cells, (column,)) for cells in self.sample} - {""}) > 1:
                raise InputError(
                    f"its column {column} seems to name several authors. If it holds accounts, give "
                    f"{format_options('author', [column])}; if one person wrote every row, give --column author="
                )

    def get_precision(self, column: str) -> dates.Precision:
        precision = min(map(dates.get_precision, self.get_values(column)), default=dates.Precision.UNKNOWN)
        return dates.Precision.INSTANT if precision is dates.Precision.LOCAL_TIME and "utc" in column else precision

    def _times_differ(self, first: str, second: str, tolerance: timedelta) -> bool:
        for first_value, second_value in self.get_pairs(first, second)[:VALUES_INSPECTED]:
            with suppress(InputError):
                if abs(dates.instant(first_value, UTC) - dates.instant(second_value, UTC)) > tolerance:
                    return True
        return False

    def resolve_time(self, *groups: str) -> Columns:
        """The most precise column wins, and among equals that of the earliest of `groups`."""
        ranks = {
            column: (self.get_precision(column), tier)
            for tier, group in enumerate(groups)
            for column in self.groups[group]
        }
        columns = sorted(ranks, key=ranks.__getitem__)
        for column in columns[1:] if self.platform != "weibo" else ():  # there the id holds the time
            is_tie, is_better_named = ranks[column] == ranks[columns[0]], ranks[column][1] < ranks[columns[0]][1]
            if (is_tie or is_better_named) and self._times_differ(
                columns[0], column, SAME_TIME if is_tie else SAME_DATE
            ):
                raise build_ambiguity_error("time", [columns[0], column])
        return self._keep_fallbacks(columns)

    def find_time_of_day(self, time: Columns) -> Columns:
        if not time or self.get_precision(time[0]) is not dates.Precision.DATE:
            return ()
        same_group = next((names for names in GROUPS.values() if time[0] in names), ())
        candidates = (column for column in dict.fromkeys(same_group + GROUPS["other_time"]) if column in self.names)
        return tuple(column for column in candidates if self.get_precision(column) is dates.Precision.TIME_OF_DAY)

    def _is_shared_by_posts(self, column: str, time: Columns) -> bool:
        """Return whether rows with different times share an id and a title, as the comments of one thread do."""
        titles = (*self.groups["title"], *self.groups["submission_title"])
        first_times: dict[tuple[str, str], str] = {}
        for cells in self.sample:
            value, row_time = get_value(cells, (column,)), get_value(cells, time)
            may_be_thread = _PLATFORM_ID.fullmatch(value) and not value.startswith("t1_") and not value.isdigit()
            if may_be_thread and first_times.setdefault((value, get_value(cells, titles)), row_time) != row_time:
                return True
        return False

    def resolve_ids(self, time: Columns) -> tuple[Columns, Columns]:
        """Return the columns of the row's own id and of its thread's id."""
        own, thread = self._keep_fallbacks(self.groups["id"]), self.groups["submission_id"]
        if "id" in self.overrides:
            return own, ()
        is_id = (_REDDIT_ID if self.platform == "reddit" else _PLATFORM_ID).fullmatch
        if thread and not any(is_id(value) for column in own for value in self.get_values(column)):
            own = ()  # row numbers, or a database's keys
        if own or self.groups["comment_id"] or not thread:
            return own, thread
        if not self.has_selftext and self._is_shared_by_posts(thread[0], time):
            self.groups["parent_id"] += thread
            return (), thread
        return thread, ()

    def build_layout(self) -> Layout:
        groups, author = self.groups, self.resolve_author()
        time = self.resolve_time("utc_time", "creation_time", "other_time")
        comment_time, submission_time = self.resolve_time("comment_time"), self.resolve_time("submission_time")
        own_id, thread_id = self.resolve_ids(time or comment_time)
        # Beside the comment's own columns, the unprefixed ones are the thread's.
        comment = ColumnMapping(
            groups["comment_author"] or author,
            groups["comment_id"] or own_id,
            comment_time or time or submission_time,
            groups["title"] if "title" in self.overrides else (),
        )
        submission = ColumnMapping(
            groups["submission_author"] + author or groups["comment_author"],
            own_id + thread_id,
            submission_time + time or comment_time,
            groups["title"] + groups["submission_title"],
        )
        has_thread_id = bool(groups["comment_id"] or thread_id or groups["parent_id"] or "id" in self.overrides)
        return Layout(
            comment=comment,
            submission=submission,
            unclassified=ColumnMapping(
                author or groups["comment_author"] or groups["submission_author"] * (not groups["comment_text"]),
                own_id,
                comment_time or time or submission_time,
                groups["title"],
            ),
            joined_comment=comment if has_thread_id else replace(comment, id=()),
            text=groups["text"],
            full_text=groups["full_text"],
            comment_text=groups["comment_text"],
            submission_text=groups["submission_text"],
            has_selftext=self.has_selftext,
            own_id=own_id,
            comment_id=groups["comment_id"],
            thread_id=thread_id,
            parent_id=groups["parent_id"],
            comment_markers=groups["comment_author"] + groups["comment_time"] + groups["comment_marker"],
            bid=groups["bid"],
            link=groups["link"],
            kind=groups["kind"],
            time_of_day=self.find_time_of_day(comment.time),
            edit_time=groups["edit_time"],
            platform_column=groups["platform"],
            platform=self.platform,
            is_export=reddit_export.is_header(self.names),
        )


def _build_missing_column_error(field: str, candidates: Iterable[str]) -> InputError:
    options = format_options(field, list(dict.fromkeys(candidates))[:5] or ["HEADER"])
    return InputError(f"no column has a known name for the {field}. Give {options}")


def _check_titles(layout: Layout, rows: Sequence[Cells]) -> None:
    """Raise InputError if most titles in `rows`, which nothing marks as comments, are shared by several authors."""
    mapping, authors_by_title = layout.unclassified, defaultdict(list)
    for cells in rows:
        if title := get_value(cells, mapping.title):
            authors_by_title[title].append(get_value(cells, mapping.author))
    shared_count = sum(len(authors) for authors in authors_by_title.values() if len(set(authors)) > 1)
    if shared_count * 2 > sum(map(len, authors_by_title.values())):
        raise InputError(
            f"different authors share the values of its column {mapping.title[0]}, so the rows may be comments. "
            f"If so, give --column title=; if the titles are their own, give {format_options('title', mapping.title)}"
        )


def resolve_layout(names: Sequence[str], sample: Sequence[Cells], overrides: Mapping[str, str]) -> Layout:
    """Raise InputError, naming the `--column` that settles it, if a column is missing or there are two readings."""
    resolver = _Resolver(names, sample, overrides)
    layout = resolver.build_layout()
    used = [column for _, column in layout.list_columns()]
    if duplicates := [column for column in used if names.count(column) > 1]:
        raise InputError(f"it has the column {duplicates[0]} twice. Remove or rename one")
    if not layout.text_columns and "text" not in overrides:
        candidates = [column for cells in sample for column in find_text_columns(cells, used) if column]
        if candidates or not layout.submission.title:
            raise _build_missing_column_error("text", candidates)
    if not layout.comment.time and not (layout.platform == "weibo" and layout.own_id + layout.bid):
        raise _build_missing_column_error("time", filter(TIME_NAME.search, names))
    if not layout.unclassified.author and "author" not in overrides:
        resolver.check_no_author_column()
    unclassified_rows = [cells for cells in sample if layout.select_columns(cells).mapping is layout.unclassified]
    if "title" not in overrides:
        _check_titles(layout, unclassified_rows)
    return layout
