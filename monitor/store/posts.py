"""Stores posts, once each, and queues every version of their text for scoring."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, case, delete, exists, func, insert, literal, or_, select, update

from monitor.sources.post import Gone, Post, Reason, is_platforms_id, spellings
from monitor.store import clock_guard, dialects, fingerprints, tombstones, versions
from monitor.store import users as user_store
from monitor.store.matching import PostIndex
from monitor.store.tables import accounts, evidence, posts, queue, scores, users
from monitor.store.vault import Vault
from monitor.store.versions import PostRecord

Outcome = Literal["new", "updated", "known", "deleted"]
Batch = Sequence[tuple[int, Post]]  # (user id, post) pairs


@dataclass
class WritePlan:
    """What storing a batch changes."""

    outcomes: list[Outcome] = field(default_factory=list)  # one for each post of the batch
    inserted: list[PostRecord] = field(default_factory=list)
    updated: dict[int, PostRecord] = field(default_factory=dict)  # by row id
    displaced: dict[int, PostRecord] = field(default_factory=dict)  # stored texts that an edit replaces, by row id
    redated: dict[int, PostRecord] = field(default_factory=dict)  # unchanged texts with a new `edited_at`, by row id
    deletions: list[tuple[int, Gone]] = field(default_factory=list)  # of posts that are stored only to be scored


def _compute_fingerprint(user_id: int, post: Post | PostRecord) -> int:
    digest = fingerprints.digest_normalized(post.text, post.platform)
    has_platform_id = is_platforms_id(post.post_id)
    return fingerprints.compute_fingerprint(user_id, digest, post.created_at, has_platform_id=has_platform_id)


def _create_record(user_id: int, post: Post) -> PostRecord:
    is_submission = post.has_title or post.post_id.startswith("t3_")
    return PostRecord(
        user_id,
        post.platform,
        post.post_id,
        post.created_at,
        post.edited_at,
        post.text,
        post.truncated,
        is_submission,
        _compute_fingerprint(user_id, post),
        thread_id=post.thread_id,
    )


def _find_deleted(connection: Connection, vault: Vault, batch: Batch) -> dict[int, bool]:
    """Map the index in `batch` of each post that is known to be deleted to whether its text needs no score."""
    if not tombstones.any_exist(connection):
        return {}
    id_names = [
        (index, tombstones.of_post(post.platform, post.author, name))
        for index, (_, post) in enumerate(batch)
        for name in spellings(post.post_id, post.platform)
    ]
    found = tombstones.find(connection, vault, (name for _, name in id_names))
    deleted = {index: batch[index] for index, name in id_names if name in found}
    text_names = {
        index: tombstones.of_post_text(post)
        for index, (_, post) in enumerate(batch)
        if index in deleted or not is_platforms_id(post.post_id)
    }
    seen_texts = tombstones.find(connection, vault, text_names.values())
    # Posts that were erased before schema 0008 have no fingerprint, and their texts have no tombstones.
    untracked = select(*posts.c["user_id", "created_at"]).join_from(posts, scores)
    untracked = untracked.where(posts.c.gone.is_not(None), posts.c.fingerprint.is_(None))
    user_ids = {user_id for user_id, _ in deleted.values()}
    scored_times = {tuple(row) for row in connection.execute(untracked.where(posts.c.user_id.in_(user_ids)))}
    return {
        index: not post.text.strip() or (user_id, post.created_at) in scored_times
        for index, (user_id, post) in deleted.items()
    } | {index: True for index, name in text_names.items() if name in seen_texts}


def _plan_insert(plan: WritePlan, index: PostIndex, record: PostRecord, post: Post) -> None:
    record.written_at, record.matched_id = post.written_at, post.post_id
    if not post.post_id or (record.user_id, record.platform, post.post_id) in index.by_id:
        suffix = f"{record.fingerprint} {post.created_at.timestamp()}"
        record.post_id = f"{post.post_id}~{fingerprints.digest_text(suffix)}"
    index.add(record)
    plan.inserted.append(record)


def _plan_update(
    plan: WritePlan, index: PostIndex, record: PostRecord, post: Post, undated_edit_time: Callable[[int], datetime]
) -> Outcome:
    outcome: Outcome = "known"
    previous_state = (record.post_id, record.truncated, record.edited_at, record.former)
    if not is_platforms_id(post.post_id):
        record.matched_id = post.post_id or record.matched_id
    elif record.post_id != post.post_id:  # later edits and deletions name the platform's id
        record.is_submission = record.is_submission and record.post_id != post.thread_id
        record.post_id, record.created_at = post.post_id, post.created_at
    if versions.is_current_text(post, record):
        record.truncated = record.truncated and post.truncated
        if versions.is_later_edit(post, record) and not record.edited_at:
            record.edited_at = post.edited_at
            if record.written_at:
                record.written_at = post.edited_at
            elif record.id:
                plan.redated[record.id] = record
    elif versions.is_new_version(post, record):
        outcome = "updated"
        record.is_submission = record.is_submission or post.has_title or post.post_id.startswith("t3_")
        written_at = versions.get_written_at(post, record) or max(undated_edit_time(record.user_id), post.created_at)
        if other := versions.apply_version(post, record, written_at):
            if other.written_at:
                plan.inserted.append(other)
            elif other.id:
                plan.displaced[other.id] = other
        if record.id and record.written_at:
            plan.redated.pop(record.id, None)
    elif post.truncated and not versions.was_seen(post, record):  # so that a deletion also bars this excerpt
        record.former = fingerprints.append_digests(record.former, post.text, post.platform)
    if previous_state != (record.post_id, record.truncated, record.edited_at, record.former):
        if not record.gone:
            record.fingerprint = _compute_fingerprint(record.user_id, record)
        index.add(record)
        if record.id:
            plan.updated[record.id] = record
    return outcome


def plan_writes(
    connection: Connection, vault: Vault, batch: Batch, undated_edit_time: Callable[[int], datetime]
) -> WritePlan:
    """Compare `batch` with what is stored. `undated_edit_time` maps a user id to the time of an undated edit."""
    records = [_create_record(user_id, post) for user_id, post in batch]
    plan, index, deleted = WritePlan(), PostIndex(connection, records), _find_deleted(connection, vault, batch)
    for batch_index, (user_id, post) in enumerate(batch):
        if deleted.get(batch_index):
            plan.outcomes.append("deleted")
            continue
        if record := index.find(records[batch_index]):
            plan.outcomes.append(_plan_update(plan, index, record, post, undated_edit_time))
        else:
            _plan_insert(plan, index, record := records[batch_index], post)
            plan.outcomes.append("new")
        if post.deleted or batch_index in deleted:
            plan.deletions.append((user_id, Gone(post.platform, record.post_id, post.author, Reason.DELETED)))
    return plan


def _select_unassessed(connection: Connection, displaced: dict[int, PostRecord], now: datetime) -> list[PostRecord]:
    """Return the displaced texts that have no score yet, or whose score may not have been assessed."""
    is_evidence = exists().where(evidence.c.post == posts.c.id, evidence.c.revision == posts.c.revision)
    written_at = func.coalesce(queue.c.created_at, scores.c.created_at, posts.c.created_at)
    query = select(posts.c.id, written_at).join_from(posts, users).outerjoin(queue, queue.c.post == posts.c.id)
    query = query.outerjoin(scores, scores.c.post == posts.c.id).where(posts.c.id.in_(displaced), ~is_evidence)
    rows = connection.execute(query.where(or_(queue.c.fresh, users.c.due_at <= now))).all()
    for row_id, time in rows:
        displaced[row_id].written_at = time
    return [displaced[row_id] for row_id, _ in rows]


def _requeue(connection: Connection, records: dict[int, PostRecord], now: datetime) -> None:
    """Replace the queue rows and scores of `records`, which is keyed by row id. Blank text is not queued."""
    for table in (queue, scores):
        connection.execute(delete(table).where(dialects.among(connection, table.c.post, records)))
    rows = (
        {"post": row_id, "user_id": record.user_id, "created_at": record.written_at, "characters": len(record.text)}
        | {"attempts": 0, "queued_at": now}
        for row_id, record in records.items()
        if record.text.strip()
    )
    dialects.insert_many(connection, queue, rows)


def _build_row(record: PostRecord) -> dict[str, Any]:
    return {
        "user_id": record.user_id,
        "platform": record.platform,
        "post_id": record.post_id,
        "created_at": record.created_at,
        "edited_at": record.edited_at,
        "text": record.text,
        "truncated": record.truncated,
        "is_submission": record.is_submission,
        "fingerprint": record.fingerprint,
        "former": record.former,
        "revision": record.revision,
        "version_of": record.version_of,
    }


def _insert(connection: Connection, records: Sequence[PostRecord], now: datetime) -> None:
    last_id = connection.scalar(select(func.max(posts.c.id))) or 0
    stored_at = {"stored_at": clock_guard.get_trusted_time(connection, now)}
    dialects.insert_many(connection, posts, (_build_row(record) | stored_at for record in records))
    # The users are locked, so their rows after `last_id` are these. `+ 0` keeps the planner on the primary key.
    user_ids = {record.user_id for record in records}
    is_inserted = (posts.c.id > last_id, dialects.among(connection, posts.c.user_id + 0, user_ids))
    entries = select(*posts.c["id", "user_id", "created_at"], func.length(posts.c.text), literal(0))
    entries = entries.add_columns(literal(now, queue.c.queued_at.type)).where(*is_inserted, posts.c.text != "")
    columns = ("post", "user_id", "created_at", "characters", "attempts", "queued_at")
    connection.execute(insert(queue).from_select(columns, entries))
    if any(record.written_at != record.created_at or record.text.isspace() for record in records):
        row_ids = connection.scalars(select(posts.c.id).where(*is_inserted).order_by(posts.c.id)).all()
        corrected = {
            row_id: record
            for row_id, record in zip(row_ids, records, strict=True)
            if record.written_at != record.created_at or record.text.isspace()
        }
        _requeue(connection, corrected, now)


def _update(connection: Connection, plan: WritePlan, now: datetime) -> None:
    rows = [_build_row(record) | {"row": row_id, "gone": record.gone} for row_id, record in plan.updated.items()]
    connection.execute(update(posts).where(posts.c.id == bindparam("row")), rows)
    _requeue(connection, {row_id: record for row_id, record in plan.updated.items() if record.written_at}, now)
    edit_times = [{"row": row_id, "created_at": record.edited_at} for row_id, record in plan.redated.items()]
    if edit_times:
        for table in (queue, scores):
            connection.execute(update(table).where(table.c.post == bindparam("row")), edit_times)
        user_store.mark_due(connection, users.c.id.in_({record.user_id for record in plan.redated.values()}))


def write_plan(connection: Connection, plan: WritePlan, now: datetime) -> None:
    """The caller has held the users' locks since `plan_writes`."""
    unassessed = _select_unassessed(connection, plan.displaced, now) if plan.displaced else []
    if plan.updated:
        _update(connection, plan, now)
    if plan.inserted or unassessed:
        _insert(connection, plan.inserted + unassessed, now)


def note_seen(connection: Connection, batch: Iterable[tuple[int, Post]]) -> None:
    """A file vouches for an account only up to the newest post in it."""
    newest: dict[str, dict[int, datetime]] = defaultdict(dict)
    for user_id, post in batch:
        times = newest[post.platform]
        if user_id not in times or times[user_id] < post.created_at:
            times[user_id] = post.created_at
    for platform, times in newest.items():
        user, seen = dialects.pairs(connection, accounts.c.user_id, accounts.c.seen_until, times).c
        later = {column: case((column > seen, column), else_=seen) for column in accounts.c["seen_until", "posted_at"]}
        # `+ ""` keeps SQLite off the platform index, with which it scans `times` once for each account.
        is_listed = (accounts.c.user_id == user, accounts.c.platform + "" == platform)
        connection.execute(update(accounts).where(*is_listed).values(later))


def any_stored(connection: Connection, user_id: int, post_ids: Sequence[str]) -> bool:
    return bool(connection.scalar(select(exists().where(posts.c.user_id == user_id, posts.c.post_id.in_(post_ids)))))
