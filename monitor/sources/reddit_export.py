"""Recognises the export that a participant gets from Reddit. Only its posts and comments may be opened."""

import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from monitor.errors import InputError
from monitor.sources import containers, streams, tables
from monitor.sources.column_names import FIELD_NAMES

FILES = ("posts.csv", "comments.csv", "posts_1.csv", "comments_1.csv")  # an export has at least one
COLUMNS = {"id", "permalink", "date", "body"}
TEXT_COLUMNS = {"body", "message"}
# Each marks a table of messages, chats or drafts, whatever its file is called.
PRIVATE_COLUMNS = {"to", "dest", "channel_url", "conversation_type", "is_public_link", "scheduled_post_id"}

_POSTS_FILE = re.compile(r"(?:posts|comments)(?:_[0-9]+)?\.csv", re.I)
_PRIVATE_FILE = re.compile(
    r"""(?:account_gender|announcements|approved_submitter_subreddits|birthdate|chat_history|checkfile
    |comment_(?:headers|votes)|drafts|friends|gilded_(?:comments|content|posts)|gold_received|hidden_posts
    |inferred_(?:age|age_ads|gender_ads)|ip_logs|linked_(?:identities|phone_number)|message_headers
    |messages(?:_archive(?:_headers)?)?|moderated_subreddits|multireddits|payouts|persona|poll_votes
    |post_(?:headers|votes)|purchases|saved_(?:comments|posts)|scheduled_posts|sensitive_ads_preferences|statistics
    |stripe|subscribed_subreddits|subscriptions|twitter|user_preferences)(?:_[0-9]+)?\.csv""",
    re.I | re.VERBOSE,
)


def is_posts_file(name: str) -> bool:
    return bool(_POSTS_FILE.fullmatch(name))


def is_private_file(name: str) -> bool:
    """Return whether `name` is that of one of the export's other tables."""
    return bool(_PRIVATE_FILE.fullmatch(name))


def is_header(names: Collection[str]) -> bool:
    return COLUMNS.issubset(names) and not is_private(names) and FIELD_NAMES["author"].isdisjoint(names)


def is_private(names: Collection[str]) -> bool:
    if TEXT_COLUMNS.isdisjoint(names):
        return False
    is_draft = {"kind", "send_replies"}.issubset(names) and FIELD_NAMES["author"].isdisjoint(names)
    return is_draft or not PRIVATE_COLUMNS.isdisjoint(names)


def is_part(path: Path | zipfile.Path) -> bool:
    """Return whether `path` is in the directory of an export."""
    for name in FILES:
        sibling: Path | zipfile.Path = path.parent / name  # type: ignore[operator]
        if sibling.is_file():
            with suppress(InputError), containers.open_stream(containers.Member(sibling)) as (stream, _):
                head = stream.read(streams.READ_BYTES // 32).decode(errors="replace").splitlines()
                if tables.read_delimited(head[: streams.HEAD_LINES], (), is_header).names:
                    return True
    return False


def select_members(members: list[containers.Member]) -> list[containers.Member]:
    """Return only the posts and comments of a ZIP archive that holds an export, and otherwise all `members`."""
    paths = [member.path for member in members if member.raw and member.path.name.lower() in FILES]
    directories = {str(path.parent) for path in paths if is_part(path)}
    if len(directories) > 1:
        raise InputError("it holds several exports, which may be several people's. Give them one at a time")
    return [member for member in members if not directories or is_posts_file(member.path.name)]
