"""Reddit's API, through PRAW. Replies are read as plain JSON, since PRAW's objects make hidden requests."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any

import praw
import prawcore
import requests

from monitor.errors import InputError
from monitor.settings import Settings
from monitor.sources import reddit
from monitor.sources.json_tables import Record
from monitor.sources.post import Dropped, Gone, Item, Post, Reason
from monitor.sources.setbacks import LIMIT_REACHED, UNAVAILABLE, AccountSetback, PlatformSetback, Setback, malformed

PAGE, MAX_PAGES = 100, 12
NEARLY_FULL = 800  # a listing ends at 1,000 items, often earlier
ANCHORS = 5
OVERLAP = timedelta(hours=6)  # a post can show up late
REFUSED = "Reddit refuses reddit_client_id and reddit_client_secret. Check them, and that your access has not ended"


@dataclass
class Extent:
    """What reading an account's listings showed, besides its posts."""

    visible: bool = False
    missed_until: datetime | None = None  # there may be posts up to this time that the listing would not give

    def miss(self, at: datetime) -> None:
        self.missed_until = max(at, self.missed_until or at)


def _reset(response: requests.Response) -> timedelta:
    named = response.headers.get("retry-after") or response.headers.get("x-ratelimit-reset") or ""
    return timedelta(seconds=min(float(named), 3600) if re.fullmatch(r"\d+(\.\d+)?", named) else 60)


class _Session(requests.Session):
    """PRAW's retries pass here too, so the quota counts them."""

    def __init__(
        self, seconds: int, before_call: Callable[[], None], exhausted: Callable[[PlatformSetback], None]
    ) -> None:
        super().__init__()
        self.seconds, self.before_call, self.exhausted = seconds, before_call, exhausted

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        self.before_call()
        options["timeout"] = self.seconds
        response = super().send(request, **options)
        limit = PlatformSetback(f"Reddit's {LIMIT_REACHED}", _reset(response))
        if response.status_code == requests.codes.too_many_requests:
            raise limit
        if re.fullmatch(r"0(\.\d+)?", response.headers.get("x-ratelimit-remaining", "")):
            del response.headers["x-ratelimit-remaining"]  # or PRAW would sleep for minutes, in this thread alone
            self.exhausted(limit)
        return response


def _setback(error: Exception) -> Setback:
    if isinstance(error, prawcore.RequestException):
        cause = error.original_exception
        return cause if isinstance(cause, Setback) else AccountSetback(f"no answer ({type(cause).__name__})")
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    for_token = str(getattr(response, "url", "")).endswith("/access_token")
    if isinstance(error, prawcore.OAuthException) or status == 401 or (for_token and status in (400, 403)):
        return PlatformSetback(REFUSED, timedelta(minutes=15))
    if status in (403, 404) and not for_token:
        why = "is suspended, or blocks the app" if status == 403 else "is deleted, banned or misspelt"
        return AccountSetback(f"the account {why}", UNAVAILABLE)
    return AccountSetback(f"HTTP status {status}") if status and status != 200 else malformed()


def _item(record: Record, handle: str) -> Item:
    try:
        if str(record.get("author")).lower() not in (handle, "[deleted]"):
            raise InputError("it is by another account")
        return reddit.post(record)
    except InputError as error:
        return Dropped(Reason.BROKEN, f"an item: {error}")


class RedditClient:
    """For one thread."""

    def __init__(
        self, settings: Settings, before_call: Callable[[], None], exhausted: Callable[[PlatformSetback], None]
    ) -> None:
        assert settings.reddit_client_secret
        assert settings.reddit_operator
        self.session = _Session(settings.request_seconds, before_call, exhausted)
        self.praw = praw.Reddit(
            client_id=settings.reddit_client_id,
            client_secret=settings.reddit_client_secret.get_secret_value(),
            user_agent=f"python:monitor:{version('monitor')} (by /u/{settings.reddit_operator.rpartition('/')[2]})",
            requestor_kwargs={"session": self.session},
            check_for_updates=False,
            # Named, so that a praw.ini cannot send the credentials elsewhere or sign in as someone.
            reddit_url=settings.reddit_url,
            oauth_url=settings.reddit_api_url,
            **dict.fromkeys(("username", "password", "refresh_token", "redirect_uri")),
        )

    def close(self) -> None:
        self.session.close()

    def _listing(self, path: str, **parameters: str | int) -> tuple[list[Record], str | None]:
        try:
            data = self.praw.request(method="GET", path=path, params=parameters)["data"]
            return [dict(child["data"]) for child in data["children"]], data.get("after")
        except (prawcore.PrawcoreException, praw.exceptions.PRAWException, KeyError, TypeError, ValueError) as error:
            raise _setback(error) from None

    def _pages(self, path: str) -> Iterator[list[Record]]:
        """An anchor that was deleted meanwhile gives an empty page, so the items before it are tried in its place."""
        records, after = self._listing(path, sort="new", limit=PAGE)
        for _ in range(MAX_PAGES):
            yield records
            if not after or not records:
                return
            for anchor in dict.fromkeys([after, *(str(record.get("name")) for record in records[: -ANCHORS - 1 : -1])]):
                records, after = self._listing(path, sort="new", limit=PAGE, after=anchor)
                if records:
                    break

    def posts(self, handle: str, since: datetime, extent: Extent, *, backfill: bool) -> Iterator[Item]:
        """From the top each time, so that nothing depends on an old anchor or on the order of pinned posts."""
        for listing in ("submitted", "comments") if backfill else ("overview",):  # each has its own 1,000 items
            count, oldest = 0, datetime.max.replace(tzinfo=UTC)
            for records in self._pages(f"/user/{handle}/{listing}"):
                items = [_item(record, handle) for record in records]
                yield from (Dropped(item.reason) if isinstance(item, Gone) else item for item in items)
                for record in (record for record in records if reddit.why_gone(record) is Reason.REMOVED):
                    with suppress(InputError):  # moderators often remove just the posts that matter here
                        if (at := reddit.instant(record.get("created_utc"))) > since:
                            extent.miss(at)
                count, extent.visible = count + len(items), extent.visible or bool(items)
                unpinned = (
                    item for item, r in zip(items, records, strict=True) if not (r.get("pinned") or r.get("stickied"))
                )
                oldest = [oldest, *(item.created_at for item in unpinned if isinstance(item, Post))][-1]
                if oldest < since - OVERLAP:
                    break
            if count >= NEARLY_FULL and oldest > since:
                extent.miss(oldest)

    def recheck(self, handle: str, post_ids: Sequence[str]) -> Iterator[Item]:
        """Edits and deletions. A post that the reply leaves out proves nothing."""
        names = [name for name in post_ids if re.fullmatch(r"t[13]_\w+", name)]
        for start in range(0, len(names), PAGE):
            asked = names[start : start + PAGE]
            for record in self._listing("/api/info", id=",".join(asked))[0]:
                if record.get("name") not in asked:
                    continue
                if reason := reddit.why_gone(record) or (Reason.REMOVED if record.get("removed_by_category") else None):
                    item = _item(record, handle)
                    title_remains = isinstance(item, Post) and item.truncated and not item.deleted
                    yield Gone("reddit", record["name"], handle, reason, title_remains)
                elif str(record.get("author")).lower() == handle:
                    yield _item(record, handle)
