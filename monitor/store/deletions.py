"""Erases the text of posts that no longer stand. Their time and score stay."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, Text, bindparam, case, cast, delete, exists, literal, select, update

from monitor.sources.post import Gone, Platform, is_platforms_id, is_row_number, spellings
from monitor.store import clock_guard, dialects, fingerprints, post_notices, tombstones
from monitor.store import users as user_store
from monitor.store.queue import consented, quarantined
from monitor.store.tables import UNRESOLVED, alerts, evidence, posts, queue, users
from monitor.store.vault import Vault
from monitor.store.versions import PostRecord

SCORING_TIMEOUT = timedelta(hours=48)  # how long a deleted post's text may wait for its score


def _erase_text(connection: Connection, row_ids: Sequence[int], reason: str, **columns: object) -> None:
    """Erase every copy of the text, except that of a deleted post which still awaits its score."""
    connection.execute(delete(queue).where(queue.c.post.in_(row_ids), queue.c.deleted_at.is_(None)))
    text = case((exists().where(queue.c.post == posts.c.id), posts.c.text), else_="")
    connection.execute(update(posts).where(posts.c.id.in_(row_ids)).values(text=text, gone=reason, **columns))
    emptied = {"text": "", "terms": None, "passage_start": None, "passage_end": None}
    reviewed = select(alerts.c.reviewed_version).where(alerts.c.id == evidence.c.alert_id).scalar_subquery()
    erased = case((evidence.c.version > reviewed, f"{reason} before review"), else_=reason)
    connection.execute(update(evidence).where(evidence.c.post.in_(row_ids)).values(erased=erased), emptied)


def _index_by_key(batch: Sequence[tuple[int, Gone]]) -> dict[tuple[int, Platform, str], Gone]:
    return {
        (user_id, gone.platform, name): gone
        for user_id, gone in batch
        for name in spellings(gone.post_id, gone.platform)
    }


def _find_stored(connection: Connection, batch: Sequence[tuple[int, Gone]]) -> list[tuple[Row[Any], Gone]]:
    """Return the rows of every stored version of the posts in `batch`, which holds (user id, deletion) pairs."""
    by_key = _index_by_key(batch)
    query = select(*posts.c["id", "user_id", "platform", "post_id", "version_of", "created_at", "text", "former"])
    query = query.add_columns(*posts.c["truncated", "is_submission"])
    post_ids = [post_id for _, _, post_id in by_key]
    current_rows = query.where(dialects.among(connection, posts.c.post_id, post_ids), posts.c.version_of.is_(None))
    version_rows = query.where(posts.c.version_of.is_not(None), posts.c.user_id.in_({key[0] for key in by_key}))
    return [
        (row, gone)
        for statement in (current_rows, version_rows)
        for row in connection.execute(statement)
        if (gone := by_key.get((row.user_id, row.platform, row.version_of or row.post_id)))
    ]


def _list_text_digests(row: Row[Any]) -> list[str]:
    """Return the normalized digest of each text of `row`, and of its title, which Reddit serves without the body."""
    digests = fingerprints.list_normalized_digests(fingerprints.append_digests(row.former, row.text, row.platform))
    if row.is_submission:
        digests.append(fingerprints.digest_normalized(row.text.partition("\n\n")[0], row.platform))
    return digests


def count_stored(connection: Connection, batch: Sequence[tuple[int, Gone]], planned: Sequence[PostRecord]) -> int:
    """Return what `erase` would return after the insertion of `planned`."""
    by_key = _index_by_key(batch)
    stored_count = sum(not row.version_of for row, _ in _find_stored(connection, batch))
    return stored_count + sum((record.user_id, record.platform, record.post_id) in by_key for record in planned)


def erase(connection: Connection, vault: Vault, batch: Sequence[tuple[int, Gone]], now: datetime) -> int:
    """Apply (user id, deletion) pairs whose users the caller has locked, and return how many posts were stored.

    Text that has no score yet stays until `queue.complete` or `erase_overdue` erases it. A post that is stored as
    only its title is retained while `title_remains`.
    """
    stored = _find_stored(connection, batch)
    retained = {gone for row, gone in stored if gone.title_remains and row.truncated and not row.version_of}
    stored = [(row, gone) for row, gone in stored if gone not in retained]
    names = [
        tombstones.of_post(gone.platform, gone.author, gone.post_id)
        for _, gone in batch
        if gone not in retained and (is_platforms_id(gone.post_id) or not is_row_number(gone.post_id))
    ]
    names += [
        tombstones.of_text(gone.platform, gone.author, digest, row.created_at)
        for row, gone in stored
        for digest in _list_text_digests(row)
    ]
    tombstones.make(connection, vault, names, now.date())
    is_unscored = (queue.c.post.in_([row.id for row, _ in stored]), queue.c.fresh)
    connection.execute(update(queue).where(*is_unscored), {"deleted_at": clock_guard.get_trusted_time(connection, now)})
    unlinked = {
        "post_id": (erased_id := literal("erased-") + cast(posts.c.id, Text)),  # the id would lead to the person
        "version_of": case((posts.c.version_of.is_not(None), erased_id)),
        "former": "",
        "fingerprint": fingerprints.ERASED,
    }
    for reason in {gone.reason for _, gone in stored}:
        row_ids = [row.id for row, gone in stored if gone.reason is reason]
        _erase_text(connection, row_ids, reason.name.lower(), **unlinked)
    user_store.mark_due(connection, users.c.id.in_({row.user_id for row, _ in stored}))
    return sum(not row.version_of for row, _ in stored)


def erase_overdue(connection: Connection, now: datetime) -> None:
    """Erase the deleted posts that got no score within SCORING_TIMEOUT, and tell their users' case workers."""
    is_overdue = queue.c.deleted_at <= now - SCORING_TIMEOUT
    user_ids = set(connection.scalars(select(queue.c.user_id).where(is_overdue)))
    if not user_ids:
        return
    user_store.lock(connection, user_ids)
    overdue = delete(queue).where(is_overdue, queue.c.user_id.in_(user_ids)).returning(*queue.c["post", "user_id"])
    rows = connection.execute(overdue).all()
    is_listed = dialects.among(connection, posts.c.id, [row.post for row in rows])
    connection.execute(update(posts).where(is_listed), {"text": ""})
    for user_id, post_count in Counter(row.user_id for row in rows).items():
        post_notices.add(connection, user_id, "erased", post_count, now)
    user_store.mark_due(connection, users.c.id.in_(user_ids))


def drop_assessed_versions(connection: Connection, user_ids: Collection[int]) -> None:
    """Delete scored non-current versions that are no alert's evidence. The caller has just assessed `user_ids`."""
    is_needed = exists().where(queue.c.post == posts.c.id) | exists().where(evidence.c.post == posts.c.id)
    is_version = (posts.c.version_of.is_not(None), posts.c.user_id.in_(user_ids))
    changed_ids = set(connection.scalars(delete(posts).where(*is_version, ~is_needed).returning(posts.c.user_id)))
    if changed_ids:
        user_store.mark_due(connection, users.c.id.in_(changed_ids))


def standing(connection: Connection, user_id: int, platform: Platform, now: datetime) -> list[str]:
    """Return the ids of the posts to check for edits and deletions, newest first. Just-fetched posts are omitted."""
    is_waiting = exists().where(queue.c.post == posts.c.id, queue.c.fresh, ~quarantined(now))
    held = (posts.c.user_id == user_id, posts.c.platform == platform, posts.c.gone.is_(None), ~is_waiting)
    query = select(posts.c.post_id).where(*held, posts.c.version_of.is_(None))
    return list(connection.scalars(query.order_by(posts.c.id.desc())))


def expire(connection: Connection, before: datetime, after: int, limit: int) -> int | None:
    """Drop the text of some posts stored `before`, unless an open alert or their score still needs it.

    Returns the id to go on `after`, or None at the end. Digests stay, so that an old file does not store them again.
    """
    needed = exists().where(evidence.c.post == posts.c.id, evidence.c.alert_id == alerts.c.id, UNRESOLVED)
    unscored = exists().where(queue.c.post == posts.c.id, queue.c.fresh, consented())
    old = (posts.c.stored_at < before, posts.c.gone.is_(None), ~needed, ~unscored)
    found = connection.execute(
        select(*posts.c["id", "user_id"]).where(posts.c.id > after, *old).order_by(posts.c.id).limit(limit)
    ).all()
    user_store.lock(connection, {post.user_id for post in found})
    query = select(*posts.c["id", "former", "text", "platform"]).where(posts.c.id.in_([p.id for p in found]), *old)
    if rows := [{"row": row, "former": fingerprints.append_digests(*rest)} for row, *rest in connection.execute(query)]:
        connection.execute(update(posts).where(posts.c.id == bindparam("row")), rows)
        _erase_text(connection, [values["row"] for values in rows], "expired")
    return found[-1].id if found else None
