"""What every source yields."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from enum import Enum
from typing import Literal

Platform = Literal["reddit", "weibo"]
PLATFORMS: tuple[Platform, ...] = ("reddit", "weibo")
Accounts = Mapping[Platform, str]  # one person's handles

MAX_POST_CHARACTERS = 200_000  # Reddit allows 40,000
MAX_LINE_CHARACTERS = 4_000_000

_ROW_NUMBER = re.compile(r"\D*[0-9]{1,6}")
_PLATFORMS_ID = re.compile(r"t[13]_\w+|[0-9]{16}")
# The marker needs a space after it, which excludes greentext, emoticons such as >:( and >!spoilers!<.
_QUOTE = re.compile(r"^ {0,3}>+[ \t].*", re.MULTILINE)
_REPLY = re.compile(r"^(?! {0,3}>).*?\w", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Post:
    platform: Platform
    post_id: str  # the platform's id, a table's own id, or "" if the row has none
    author: str  # the account's handle
    created_at: datetime
    text: str  # empty if the person posted but wrote no words
    truncated: bool = False  # also for the title of a submission whose body was removed
    edited_at: datetime | None = None
    has_title: bool = False  # a Reddit submission; implied by a post_id that starts with t3_
    deleted: bool = False  # the author deleted it after this copy was made: it is scored, then its text is erased
    thread_id: str = ""  # a comment's `post_id` cell, under which schemas before 0008 stored it

    @property
    def written_at(self) -> datetime:
        """The time of the last edit, or else `created_at`."""
        return max(self.edited_at, self.created_at) if self.edited_at else self.created_at


class Reason(Enum):
    """Why something is not stored: skipped on purpose, or refused, which makes the import incomplete."""

    NOT_ENROLLED = ("skipped", "by accounts that are not enrolled", "If they consented, use `monitor users add`.")
    BEFORE_CONSENT = (
        "skipped",
        "from before the consented dates",
        "If the consent covers them, set consent_from earlier (`monitor users edit`) and ingest again.",
    )
    CONSENT_ENDED = (
        "skipped",
        "from after consent ended, or by users who withdrew",
        "If a new consent covers them, record it and ingest again.",
    )
    USER_PAUSED = ("skipped", "by users who are paused", "Resume, then ingest again.")
    ERASED = ("skipped", "by people who were erased", "")
    WHILE_PAUSED = ("skipped", "written while consent was paused", "")
    DELETED = ("skipped", "deleted by their author", "")
    REMOVED = ("skipped", "removed by a moderator", "")
    PRIVATE = ("skipped", "files of a Reddit export that hold no posts", "They may be private, and were not read.")
    NOT_POSTS = ("skipped", "files or sheets that hold no posts of the account's owner", "")
    NO_HEADER = (
        "skipped",
        "sheets with no recognised header",
        "If they hold posts, give them a header or name the columns with --column FIELD=HEADER.",
    )
    TOTALS = ("skipped", "rows of totals", "")
    NO_AUTHOR = ("skipped", "with no author", "")
    BROKEN = (
        "refused",
        "broken rows",
        "Repair them or export the file again; ingesting it again adds only what is new.",
    )
    UNREADABLE = ("refused", "files not read to their end", "")
    UNCOLLECTED = ("refused", "accounts not collected", "")

    def __init__(self, outcome: str, label: str, remedy: str) -> None:
        self.outcome, self.label, self.remedy = outcome, label, remedy

    @property
    def counts_rows(self) -> bool:
        """False for the reasons that count files or accounts."""
        return self not in (Reason.PRIVATE, Reason.NOT_POSTS, Reason.NO_HEADER, Reason.UNREADABLE, Reason.UNCOLLECTED)


@dataclass(frozen=True, slots=True)
class Dropped:
    reason: Reason
    detail: str = ""  # where and why, never the row's content
    count: int = 1


@dataclass(frozen=True, slots=True)
class Gone:
    """A post that no longer stands, so that any stored copy must be erased."""

    platform: Platform
    post_id: str
    author: str
    reason: Reason  # DELETED or REMOVED
    title_remains: bool = False  # only a submission's body was removed


@dataclass(frozen=True, slots=True)
class ColumnReport:
    """The columns that a reader used for one table. It is not a row, and is not counted as one."""

    location: str  # the ZIP member or sheet, with a trailing ", "; empty for a file with one table
    columns: tuple[tuple[str, str], ...]  # (field, header)
    unread: tuple[str, ...] = ()  # headers of columns that look like text and were not read


Item = Post | Gone | Dropped


@dataclass(frozen=True)
class Reading:
    """What a reader of files has to be told."""

    enrolled: Mapping[Platform, Container[str]]  # the handles whose posts are wanted
    owner: Accounts | None = None  # of the user whom the operator named
    encoding: str = "utf-8"
    zone: tzinfo = UTC  # of a plain table's Reddit times that name none
    people: Mapping[str, Accounts] = field(default_factory=dict)  # by user
    columns: Mapping[str, str] = field(default_factory=dict)  # header by field, from --column


def is_platforms_id(post_id: str) -> bool:
    """Whether it is surely the platform's, and not a table's own number for a row."""
    return bool(_PLATFORMS_ID.fullmatch(post_id))


def is_row_number(post_id: str) -> bool:
    """Whether `post_id` looks like 17 or row-17, which other tables may use for other posts."""
    return bool(_ROW_NUMBER.fullmatch(post_id))


def spellings(post_id: str, platform: Platform) -> tuple[str, ...]:
    """A plain table may leave out the prefix that tells a Reddit comment from a submission."""
    has_prefix = post_id.startswith(("t1_", "t3_"))
    bare_id = post_id[3:] if has_prefix else post_id
    if platform != "reddit" or not bare_id or (bare_id.isdigit() and is_row_number(bare_id)):
        return (post_id,)
    return (post_id, bare_id) if has_prefix else (post_id, f"t1_{post_id}", f"t3_{post_id}")


def storable(text: str) -> str:
    """PostgreSQL takes neither NUL nor half a surrogate pair."""
    return (text if text.isascii() else text.encode(errors="ignore").decode()).replace("\0", "")


def own_words(text: str, platform: Platform, *, is_submission: bool = False) -> str:
    """Return the part of `text` to score. Quotes become spaces, so every word keeps its offset.

    Only a Reddit comment has a parent to quote, and a quote counts as one only if a reply follows it. The result is
    therefore blank only if `text` is.
    """
    if platform != "reddit" or is_submission or ">" not in text:
        return text
    reply_offset = max((reply.start() for reply in _REPLY.finditer(text)), default=0)
    return _QUOTE.sub(lambda quote: " " * len(quote[0]), text[:reply_offset]) + text[reply_offset:]
