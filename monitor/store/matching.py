"""Finds the stored post that an incoming one is a copy of: by the platform's id, or else by text and time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, and_, exists, select

from monitor.sources.post import is_platforms_id, is_row_number, spellings
from monitor.store import dialects
from monitor.store.fingerprints import compute_fingerprint, list_adjacent, list_normalized_digests
from monitor.store.tables import posts
from monitor.store.tables.content import IS_EDITED
from monitor.store.versions import PostRecord

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
ID_TOLERANCE = 2 * DAY  # a table may give only the date, in any time zone
_COLUMNS = [posts.c[field.name] for field in fields(PostRecord) if field.name in posts.c]


def _may_be_date_only(instant: datetime) -> bool:
    """Whether `instant` is midnight in some time zone."""
    return instant.timestamp() % 900 == 0


def _matches_by_id(incoming: PostRecord, record: PostRecord) -> bool:
    if incoming.post_id != record.post_id:  # one of them omits the t1_ or t3_ prefix
        return abs(incoming.created_at - record.created_at) < ID_TOLERANCE
    return is_platforms_id(incoming.post_id) or (
        abs(incoming.created_at - record.created_at) < MINUTE
        and not (is_row_number(incoming.post_id) and _may_be_date_only(incoming.created_at))
    )


def _matches_by_time(incoming: PostRecord, record: PostRecord) -> bool:
    """For two records with the same text, of which at most one has a platform id."""
    if (incoming.user_id, incoming.platform) != (record.user_id, record.platform):
        return False
    difference = abs(incoming.created_at - record.created_at)
    if incoming.post_id == record.post_id:
        return difference < DAY
    if incoming.post_id and record.matched_id not in ("", incoming.post_id):  # two rows of one table
        return False
    earlier, later = sorted((incoming, record), key=lambda each: each.created_at)
    return difference < MINUTE or (
        difference < DAY
        and _may_be_date_only(earlier.created_at)
        and not is_platforms_id(earlier.post_id)
        and is_platforms_id(later.post_id)
    )


def _matches_by_thread(incoming: PostRecord, record: PostRecord) -> bool:
    """Before schema 0008 a thread's comments overwrote one row, which has the first's time and the last's text."""
    return incoming.text == record.text and (
        bool(record.former) or abs(incoming.created_at - record.created_at) < MINUTE
    )


class PostIndex:
    """The stored posts that a batch can match, and those that the batch adds."""

    def __init__(self, connection: Connection, batch: Sequence[PostRecord]) -> None:
        self.by_id: dict[tuple[int, str, str], PostRecord] = {}
        self.by_fingerprint: dict[int, list[PostRecord]] = defaultdict(list)  # by absolute value
        stored_unidentified = bool(connection.scalar(select(exists().where(posts.c.fingerprint < 0))))
        stored_identified = bool(connection.scalar(select(exists().where(posts.c.fingerprint > 0))))
        # If every post has a platform id, neither fingerprints nor ids without a prefix need to be searched.
        self.has_unidentified = stored_unidentified or any((each.fingerprint or 0) < 0 for each in batch)
        post_ids = [name for each in batch if each.post_id for name in self._list_ids(each)]
        post_ids += {each.thread_id for each in batch if each.thread_id}
        self._load(connection, dialects.among(connection, posts.c.post_id, post_ids))
        if self.has_unidentified:
            own = {each.fingerprint or 0 for each in batch}
            # A platform id is never matched by text with another platform id.
            searched = {-abs(value) for value in own if stored_unidentified}
            searched |= {-value for value in own if stored_identified and value < 0}
            fingerprints = [adjacent for value in searched for adjacent in list_adjacent(value)]
            self._load(connection, dialects.among(connection, posts.c.fingerprint, fingerprints))
            user_ids = {each.user_id for each in batch if (each.fingerprint or 0) < 0}
            self._load(connection, and_(IS_EDITED, dialects.among(connection, posts.c.user_id, user_ids)))

    def _load(self, connection: Connection, condition: ColumnElement[bool]) -> None:
        for row in connection.execute(select(*_COLUMNS).where(condition)).all():
            if row[:3] not in self.by_id:
                self.add(PostRecord(*row))

    def _list_ids(self, incoming: PostRecord) -> tuple[str, ...]:
        return spellings(incoming.post_id, incoming.platform) if self.has_unidentified else (incoming.post_id,)

    def add(self, record: PostRecord) -> None:
        """Index `record` by its id and text. One with a platform id is also indexed by the texts that it replaced."""
        self.by_id[record.user_id, record.platform, record.post_id] = record
        if self.has_unidentified and record.fingerprint:
            self.by_fingerprint[abs(record.fingerprint)].append(record)
            for digest in list_normalized_digests(record.former) if record.fingerprint > 0 else ():
                fingerprint = compute_fingerprint(record.user_id, digest, record.created_at, has_platform_id=True)
                self.by_fingerprint[fingerprint].append(record)

    def find(self, incoming: PostRecord) -> PostRecord | None:
        for name in self._list_ids(incoming):
            record = self.by_id.get((incoming.user_id, incoming.platform, name))
            if record and _matches_by_id(incoming, record):
                return record
        if incoming.thread_id:
            record = self.by_id.get(key := (incoming.user_id, incoming.platform, incoming.thread_id))
            if record and _matches_by_thread(incoming, record):
                return self.by_id.pop(key)
        if not self.has_unidentified:
            return None
        matches = [
            record
            for fingerprint in list_adjacent(abs(incoming.fingerprint or 0))
            for record in self.by_fingerprint.get(fingerprint, ())
            if not (is_platforms_id(record.post_id) and is_platforms_id(incoming.post_id))
            and _matches_by_time(incoming, record)
        ]
        return min(matches, key=lambda record: record.post_id != incoming.post_id) if matches else None
