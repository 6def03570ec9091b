"""The queue of posts to score: leases, results and quarantine."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate, takewhile
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, or_, select, update

from monitor.clock import MAX_SKEW
from monitor.models.score import Score
from monitor.sources.post import Platform, own_words
from monitor.store import dialects
from monitor.store import users as user_store
from monitor.store.tables import posts, queue, scores, users

ATTEMPTS = 4  # one in a batch, then three alone
LEASE_CHARACTERS = 600_000  # so that a batch of very long posts still ends well within its lease


@dataclass(frozen=True, slots=True)
class LeasedPost:
    id: int
    user_id: int
    platform: Platform
    created_at: datetime
    revision: int
    text: str
    is_submission: bool = False

    @property
    def own_text(self) -> str:
        """The text to score."""
        return own_words(self.text, self.platform, is_submission=self.is_submission)


@dataclass(frozen=True, slots=True)
class Lease:
    token: str
    posts: Sequence[LeasedPost]


@dataclass(frozen=True, slots=True)
class Backlog:
    waiting: int
    leased: int
    quarantined: int


def _free(now: datetime) -> ColumnElement[bool]:
    """A lease that starts in the future was taken under a wrong clock, and counts as expired."""
    return or_(queue.c.leased_until.is_(None), queue.c.leased_until <= now, queue.c.leased_at > now + MAX_SKEW)


def consented() -> ColumnElement[bool]:
    """Whether a queue row was written under consent, and its user is neither paused nor withdrawn."""
    return exists().where(users.c.id == queue.c.user_id, user_store.admits(queue.c.created_at)).correlate(queue)


def quarantined(now: datetime) -> ColumnElement[bool]:
    return and_(queue.c.attempts >= ATTEMPTS, _free(now))


def _waiting(now: datetime) -> ColumnElement[bool]:
    return and_(queue.c.attempts < ATTEMPTS, _free(now), consented())


def has_work(connection: Connection, now: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(_waiting(now)))))


def is_busy(connection: Connection, now: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(queue.c.fresh, _waiting(now) | ~_free(now)))))


def backlog(connection: Connection, now: datetime) -> Backlog:
    states = {"waiting": _waiting(now), "leased": ~_free(now), "quarantined": quarantined(now) & consented()}
    counts = select(*(func.count().filter(which).label(name) for name, which in states.items())).select_from(queue)
    return Backlog(**connection.execute(counts).mappings().one())


def oldest(connection: Connection, now: datetime) -> datetime | None:
    """Since when the post that has waited longest has done so."""
    found: datetime | None = connection.scalar(select(func.min(queue.c.queued_at)).where(_waiting(now)))
    return found


def lease(connection: Connection, limit: int, now: datetime, seconds: float) -> Lease | None:
    """The newest waiting posts, those without any score first.

    One that was in a failed or abandoned batch goes alone, so that it harms no other.
    """
    order = (queue.c.fresh.desc(), queue.c.created_at.desc())
    newest = select(*queue.c["post", "attempts", "characters"]).where(_waiting(now)).order_by(*order)
    rows = connection.execute(newest.limit(limit).with_for_update(skip_locked=True, of=queue)).all()
    if not rows:
        return None
    rows = rows[:1] if rows[0].attempts else [row for row in rows if not row.attempts]
    fitting = takewhile(lambda total: total <= LEASE_CHARACTERS, accumulate(row.characters for row in rows))
    ids, token = [row.post for row in rows[: max(1, len(list(fitting)))]], uuid4().hex
    taken = {"lease": token, "leased_at": now, "leased_until": now + timedelta(seconds=seconds)}
    connection.execute(update(queue).where(queue.c.post.in_(ids)).values(attempts=queue.c.attempts + 1, **taken))
    columns = (*posts.c["id", "user_id", "platform"], queue.c.created_at, *posts.c["revision", "text", "is_submission"])
    texts = select(*columns).join_from(posts, queue).where(posts.c.id.in_(ids))
    return Lease(token, [LeasedPost(*row) for row in connection.execute(texts)])


def _still_held(connection: Connection, held: Lease) -> ColumnElement[bool]:
    user_store.lock(connection, {post.user_id for post in held.posts})
    return and_(queue.c.post.in_([post.id for post in held.posts]), queue.c.lease == held.token)


def renew_lease(connection: Connection, held: Lease, expires_at: datetime) -> None:
    """Move the lease to end at `expires_at`, keeping its duration."""
    is_held = _still_held(connection, held)
    if row := connection.execute(select(*queue.c["leased_at", "leased_until"]).where(is_held).limit(1)).first():
        leased_at = expires_at - (row.leased_until - row.leased_at)
        connection.execute(update(queue).where(is_held).values(leased_at=leased_at, leased_until=expires_at))


def release(connection: Connection, held: Lease, *, blame: bool) -> None:
    """Give the posts back unscored. Without blame, the attempt does not count against them."""
    freed = {"lease": None, "leased_until": None, "attempts": queue.c.attempts - int(not blame)}
    connection.execute(update(queue).where(_still_held(connection, held)).values(freed))
    if blame:  # a post that is now in quarantine no longer holds up a depression alert
        user_store.mark_due(connection, users.c.id.in_({post.user_id for post in held.posts}))


def complete(connection: Connection, held: Lease, results: Sequence[Score], now: datetime) -> int:
    """Store the scores of the posts whose lease, text and consent still hold, and return how many those are."""
    finished = delete(queue).where(_still_held(connection, held), consented())
    done = {
        row.post: row for row in connection.execute(finished.returning(*queue.c["post", "created_at", "deleted_at"]))
    }
    connection.execute(delete(scores).where(scores.c.post.in_(done)))  # an earlier model's
    if deleted_ids := [row.post for row in done.values() if row.deleted_at]:
        connection.execute(update(posts).where(posts.c.id.in_(deleted_ids)).values(text=""))
    if len(done) < len(held.posts):
        release(connection, held, blame=False)
    rows = [
        {"post": post.id, "user_id": post.user_id, "created_at": done[post.id].created_at, "revision": post.revision}
        | vars(score)
        for post, score in zip(held.posts, results, strict=True)
        if post.id in done
    ]
    dialects.insert_many(connection, scores, rows)
    user_store.mark_due(connection, users.c.id.in_({row["user_id"] for row in rows}))
    return len(rows)


def retry_quarantined(connection: Connection, now: datetime) -> None:
    connection.execute(update(queue).where(quarantined(now)).values(attempts=1, lease=None, leased_until=None))
