"""Decides what a further copy of a stored post is: a duplicate, the current version, or another version to score."""

import html
import re
from dataclasses import dataclass, replace
from datetime import datetime

from monitor.sources.post import Platform, Post
from monitor.store.fingerprints import append_digests, digest_text, normalize_text

_NON_WORD = re.compile(r"[\W_]+")
_BRACKETED = re.compile(r"\[\w+\]")


@dataclass(slots=True)
class PostRecord:
    """A row of `posts`, as stored or as it is about to be."""

    user_id: int
    platform: Platform
    post_id: str
    created_at: datetime
    edited_at: datetime | None
    text: str
    truncated: bool
    is_submission: bool
    fingerprint: int | None
    former: str = ""
    revision: int = 1
    gone: str | None = None
    id: int | None = None
    version_of: str | None = None
    # The remaining fields are not columns.
    written_at: datetime | None = None  # set if `text` must be queued
    matched_id: str = ""  # the table's own id that matched this record in the current batch
    thread_id: str = ""  # see `Post.thread_id`

    def copy_as_version(self) -> PostRecord:
        """Return a temporary row that holds `text` until it is scored and assessed."""
        post_id = f"{self.post_id}@{self.revision}-{digest_text(self.former + self.text)}"
        return replace(self, post_id=post_id, version_of=self.post_id, fingerprint=None, former="")


def _extract_words(text: str, platform: Platform) -> str:
    return _NON_WORD.sub("", normalize_text(html.unescape(text), platform)).casefold()


def adds_words(text: str, previous_text: str, platform: Platform) -> bool:
    return _extract_words(text, platform) not in _extract_words(previous_text, platform)


def is_later_edit(post: Post, record: PostRecord) -> bool:
    return bool(post.edited_at and post.edited_at > (record.edited_at or record.created_at))


def is_current_text(post: Post, record: PostRecord) -> bool:
    """Whether `post.text` differs from `record.text` only in markup. New bracketed text may be the author's words."""
    return post.text == record.text or (
        bool(record.text.strip())
        and normalize_text(post.text, post.platform) == normalize_text(record.text, post.platform)
        and all(token in record.text for token in _BRACKETED.findall(post.text))
    )


def is_new_version(post: Post, record: PostRecord) -> bool:
    """Whether `post.text`, which is not the current text, must be scored."""
    is_excerpt = post.truncated and not record.truncated
    if is_excerpt and (record.gone or not adds_words(post.text, record.text, post.platform)):
        return False
    if is_later_edit(post, record) and not (record.gone and was_seen(post, record)):
        return True
    return bool(post.text.strip()) and not was_seen(post, record)  # a blank text is a failed fetch


def was_seen(post: Post, record: PostRecord) -> bool:
    normalized = normalize_text(post.text, post.platform)
    return digest_text(post.text) in record.former or (bool(normalized) and digest_text(normalized) in record.former)


def get_written_at(post: Post, record: PostRecord) -> datetime | None:
    """Return when a new version was written, or None for an edit that adds words at an unknown time."""
    if post.edited_at:
        return post.written_at
    was_incomplete = record.truncated or not (record.text.strip() or record.gone)
    if was_incomplete or post.truncated or not adds_words(post.text, record.text, post.platform):
        return record.edited_at or record.created_at
    return None


def _becomes_current(post: Post, record: PostRecord) -> bool:
    """A complete copy outranks a truncated one, and a dated edit outranks all but a later one."""
    if not record.text.strip():
        return True
    if post.truncated != record.truncated:
        return record.truncated
    return not record.edited_at or is_later_edit(post, record)


def apply_version(post: Post, record: PostRecord, written_at: datetime) -> PostRecord | None:
    """Add a new version to `record`, and return the version that is not current if it may need a score.

    The result has `written_at=None` if it is the text that the database holds.
    """
    if not _becomes_current(post, record):
        record.former = append_digests(record.former, post.text, post.platform)
        other = replace(record, text=post.text, truncated=post.truncated, edited_at=post.edited_at)
        other.written_at = written_at
        return other.copy_as_version() if post.text.strip() else None
    is_completed = record.truncated and not adds_words(record.text, post.text, post.platform)
    displaced = record.copy_as_version() if record.text.strip() and not is_completed else None
    record.former = append_digests(record.former, record.text, post.platform)
    record.text, record.truncated, record.gone = post.text, post.truncated, None
    record.edited_at = post.edited_at or record.edited_at
    record.written_at = written_at
    record.revision += 1
    return displaced
