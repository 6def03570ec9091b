"""One turn of one account: the calls to its platform, and what they showed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import dropwhile
from typing import Any, Protocol

import structlog

from monitor.clock import local
from monitor.ingest import Intake
from monitor.settings import Settings
from monitor.sources import weibo, weibo_api
from monitor.sources.post import Post
from monitor.sources.setbacks import EXPIRED, UNAVAILABLE, AccountSetback, PlatformSetback
from monitor.store import accounts, clock_guard, deletions, posts
from monitor.store.accounts import Turn
from monitor.store.database import Database

RECHECK_AFTER = timedelta(days=1)

log = structlog.get_logger()


@dataclass
class Sighting:
    visible: bool
    gap: tuple[datetime, datetime] | None = None
    wait: timedelta = timedelta()  # the least that the quota allows
    columns: dict[str, Any] = field(default_factory=dict)


class Poller(Protocol):
    def poll(self, turn: Turn, intake: Intake, now: datetime) -> Sighting:
        """Raises a Setback."""

    def close(self) -> None: ...


class RedditPoller:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        before_call: Callable[[], None],
        exhausted: Callable[[PlatformSetback], None],
    ) -> None:
        from monitor.sources.reddit_api import RedditClient

        self.database, self.client = database, RedditClient(settings, before_call, exhausted)

    def close(self) -> None:
        self.client.close()

    def poll(self, turn: Turn, intake: Intake, now: datetime) -> Sighting:
        from monitor.sources.reddit_api import Extent

        known = turn.succeeded_at if turn.collected_from and turn.collected_from <= turn.starts_at else None
        since, extent = max(known or turn.starts_at, turn.starts_at), Extent()
        try:
            intake.take(self.client.posts(turn.handle, since, extent, backfill=not known), "Reddit")
        except AccountSetback as setback:
            if setback.problem == UNAVAILABLE:  # a deleted account's posts must go too
                self._recheck(turn, intake, now)
            raise
        intake.flush()
        self._recheck(turn, intake, now)
        gap = (since, extent.missed_until) if extent.missed_until else None
        # A profile that is hidden now is read back to the start when it opens.
        return Sighting(extent.visible, gap, columns={"collected_from": turn.starts_at if extent.visible else None})

    def _recheck(self, turn: Turn, intake: Intake, now: datetime) -> None:
        if turn.rechecked_at and now - turn.rechecked_at < RECHECK_AFTER:
            return
        with self.database.read() as connection:
            held = deletions.standing(connection, turn.user_id, "reddit", now)
        try:
            intake.take(self.client.recheck(turn.handle, held), "Reddit")
        except AccountSetback as setback:  # it must not hold up new posts, and the next turn tries again
            log.warning("recheck_failed", account=turn.id, cause=setback.cause)
            return
        intake.flush()
        with self.database.write() as connection:
            accounts.change(connection, turn.id, rechecked_at=now)


class WeiboPoller:
    def __init__(self, database: Database, settings: Settings, before_call: Callable[[], None]) -> None:
        self.database, self.quota, self.before_call = database, settings.weibo_calls_per_day, before_call
        self.client = weibo_api.WeiboClient(settings)

    def close(self) -> None:
        """Each call has its own connection."""

    def poll(self, turn: Turn, intake: Intake, now: datetime) -> Sighting:
        assert turn.token
        assert turn.token_expires_at
        with self.database.read() as connection:  # an expired token is deleted, which a wrong clock must not cause
            is_expired = turn.token_expires_at <= clock_guard.get_trusted_time(connection, now)
        if is_expired:
            raise AccountSetback("the token has expired. Use `monitor users authorize`", EXPIRED)
        today = now.astimezone(weibo.BEIJING).date()
        rest_of_day = local(today + timedelta(days=1), weibo.BEIJING) - now
        calls = 1 + turn.calls * (turn.calls_on == today)
        if calls > self.quota:
            raise AccountSetback("today's quota for this person is used up", wait=rest_of_day)
        self.before_call()
        with self.database.write() as connection:
            accounts.change(connection, turn.id, calls_on=today, calls=calls)
            token = self.database.vault.key(connection).unseal(turn.token)
        items = self.client.timeline(turn.handle, token)
        since, gap = max(turn.succeeded_at or turn.starts_at, turn.starts_at), None
        found = [item for item in items if isinstance(item, Post)]
        if len(items) >= weibo_api.PAGE and found and self._all_new(turn, found, since):
            gap = (since, min(post.created_at for post in found if post.created_at > since))
        intake.take(items, "Weibo")
        return Sighting(bool(items), gap, rest_of_day / (self.quota - calls + 1))

    def _all_new(self, turn: Turn, found: list[Post], since: datetime) -> bool:
        """Whether the page has no overlap with what is known. Old posts at its top are pinned, and prove nothing."""
        newest = max(post.created_at for post in found)
        found = list(dropwhile(lambda post: post.created_at < newest, found))
        with self.database.read() as connection:
            stored = posts.any_stored(connection, turn.user_id, [post.post_id for post in found])
        return not stored and all(post.created_at > since for post in found)
