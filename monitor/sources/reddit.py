"""Reddit's records, whether from its API or from a file."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from monitor.errors import InputError
from monitor.sources import dates
from monitor.sources.post import Dropped, Gone, Item, Post, Reason, is_platforms_id, storable

GONE = {
    "[deleted]": Reason.DELETED,
    "[deleted by user]": Reason.DELETED,
    "[removed]": Reason.REMOVED,
    "[ Removed by Reddit ]": Reason.REMOVED,
    "[ Removed by moderator ]": Reason.REMOVED,
}
DELETION_CATEGORIES = ("deleted", "author")  # the values of `removed_by_category` that are the author's act

_HANDLE = re.compile(r"(?:(?:https?://)?(?:\w+\.)?reddit\.com)?(?:/?u(?:ser)?/|@)?([a-z0-9_-]{2,64})(?:[/?].*)?", re.I)
_ID = re.compile(r"(?:t[13]_)?([a-z0-9_]{1,32})")
_PERMALINK = re.compile(r"/comments/(\w{1,32})(?:/[^/]*/(\w{1,32}))?", re.ASCII)
_NOT_ESCAPED = re.compile(r"[<>]|&(?!amp;|lt;|gt;)")


def handle(typed: str) -> str:
    """From a name, u/Name or a profile link."""
    found = _HANDLE.fullmatch(typed)
    if not found or ("/" in typed and not re.search(r"\bu(ser)?/", typed, re.I)):
        raise InputError("is not a Reddit account. Give its name, u/name or the profile's link")
    return found[1].lower()


def _unescape(text: str) -> str:
    """Older dumps escape & < > and newer ones do not. A bare one of those shows that the text is as it was typed."""
    if "&" not in text or _NOT_ESCAPED.search(text):
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def instant(epoch: Any) -> datetime:
    try:
        return dates.instant(str(epoch), UTC)
    except InputError:
        raise InputError("created_utc is missing or is not seconds since 1970") from None


def fullname(typed: Any, *, is_comment: bool) -> str:
    if not (found := _ID.fullmatch(str(typed or "").strip().lower())):
        raise InputError("it has no valid id")
    return f"{'t1' if is_comment else 't3'}_{found[1]}"


def joined(title: str, body: str) -> str:
    """A title and a body as one text."""
    return storable(f"{title}\n\n{body}" if title and body else title or body)


def parse_permalink(link: str) -> str:
    """Return the fullname of the post that `link` points to, or ""."""
    if not (match := _PERMALINK.search(link)):
        return ""
    return (f"t1_{match[2]}" if match[2] else f"t3_{match[1]}").lower()


def why_gone(record: Mapping[str, Any]) -> Reason | None:
    if record.get("removed_by_category") in DELETION_CATEGORIES:
        return Reason.DELETED
    text = record.get("selftext" if "title" in record else "body")
    reason = GONE.get(text.strip()) if isinstance(text, str) else None
    return reason or (Reason.DELETED if record.get("author") == "[deleted]" else None)


def build_item(
    post_id: str,
    author: str,
    title: str,
    body: str,
    get_times: Callable[[], tuple[datetime, datetime | None]],
    *,
    is_deleted: bool = False,
    maybe_escaped: bool = False,
) -> Item:
    """Build a post without Reddit's placeholders. `get_times` returns the creation time and the edit time.

    A title outlives a removed or deleted body. It is marked as truncated, so that it never replaces a stored body.
    """
    title_reason, body_reason = GONE.get(title.strip()), GONE.get(body.strip())
    text = joined("" if title_reason else title, "" if body_reason else body)
    reason = Reason.DELETED if is_deleted or title_reason is Reason.DELETED else body_reason or title_reason
    if reason and (not text.strip() or (reason is Reason.DELETED and not body_reason)):
        # A moderator's removal must not bar a copy that the person hands over, and a row label may be any post's.
        is_erasable = reason is Reason.DELETED and is_platforms_id(post_id)
        return Gone("reddit", post_id, author, reason) if is_erasable else Dropped(reason)
    created_at, edited_at = get_times()
    if maybe_escaped:
        text = _unescape(text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    has_title = bool(title) and not post_id.startswith("t3_")
    return Post(
        "reddit", post_id, author, created_at, text, bool(reason), edited_at, has_title, reason is Reason.DELETED
    )


def _parse_times(record: Mapping[str, Any]) -> tuple[datetime, datetime | None]:
    edited_at = None
    with suppress(InputError):  # `edited` can also be a flag
        edited_at = instant(record.get("edited"))
    return instant(record.get("created_utc")), edited_at


def post(record: Mapping[str, Any]) -> Item:
    """Convert a comment or a submission that the API returned with `raw_json=1`."""
    is_comment = "title" not in record
    title, body = ("", record.get("body")) if is_comment else (record["title"], record.get("selftext") or "")
    if not isinstance(title, str) or not isinstance(body, str):
        raise InputError("it has no body or title")
    name, author = fullname(record.get("id") or record.get("name"), is_comment=is_comment), record["author"].lower()
    if author == "[deleted]":
        return Dropped(Reason.DELETED)
    is_deleted = why_gone(record) is Reason.DELETED
    return build_item(name, author, title, body, lambda: _parse_times(record), is_deleted=is_deleted)
