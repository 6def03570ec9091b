"""Gives each due account its turn, within the platform's quota, and backs off from those that fail."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

import structlog

from monitor.clock import Clock
from monitor.collect.polls import Poller, RedditPoller, Sighting, WeiboPoller
from monitor.errors import MonitorError
from monitor.ingest import Directory, Intake, Tally
from monitor.settings import Settings
from monitor.sources.post import PLATFORMS, Platform, Reason
from monitor.sources.setbacks import EXPIRED, FAILING, HIDDEN, REMOVED, AccountSetback, PlatformSetback, Setback
from monitor.store import accounts, users
from monitor.store.accounts import Turn
from monitor.store.database import Database

LANES = 8  # accounts in hand at once, so that a slow one holds up no other
HOLD = timedelta(minutes=5)  # after this, a dead collector's account is free again
FIRST_RETRY, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=2)
LAST_POLL_MARGIN = timedelta(minutes=2)  # before a consent ends, so that its last posts are collected
TOLERATED = 2  # failures in a row that are no news

log = structlog.get_logger()


class Interrupted(Setback):
    """Consent ended, or the process is stopping."""


class Lane:
    """Takes one account after another, in one thread."""

    def __init__(self, collector: Collector) -> None:
        self.collector, self.database, self.clock = collector, collector.database, collector.clock
        self.platform, self.settings = collector.platform, collector.settings
        self.interval = timedelta(minutes=self.settings.collect_minutes)
        self.turn: Turn | None = None
        self.poller: Poller = (
            RedditPoller(self.database, self.settings, self._await_quota, self._pause)
            if self.platform == "reddit"
            else WeiboPoller(self.database, self.settings, self._await_quota)
        )

    def close(self) -> None:
        self.poller.close()

    def _pause(self, setback: PlatformSetback) -> None:
        with self.database.write() as connection:
            accounts.pause(connection, self.platform, self.clock() + setback.wait, setback.cause)
        log.warning("platform_paused", platform=self.platform, cause=setback.cause)

    def _await_quota(self) -> None:
        assert self.turn
        limit = getattr(self.settings, f"{self.platform}_calls_per_minute")
        while not self.collector.stopping.is_set():
            with self.database.write() as connection:
                now, pause = self.clock(), accounts.paused(connection, self.platform)
                if not accounts.still_wanted(connection, self.turn, now):
                    break
                if pause and pause.is_active(now):
                    raise PlatformSetback(pause.problem, pause.until - now)
                accounts.change(connection, self.turn.id, paused_until=now + HOLD, scheduled_at=now)
                if accounts.take_call(connection, self.platform, limit, now):
                    return
            self.collector.wait(60 - now.second)
        raise Interrupted("it was interrupted")

    def _succeeded(self, turn: Turn, seen: Sighting, started: datetime) -> dict[str, Any]:
        values = {"failures": 0, "succeeded_at": started, "problem": None if seen.visible else HIDDEN}
        due_at, last_poll_at = started + max(self.interval, seen.wait), turn.ends_at - LAST_POLL_MARGIN
        values |= {"due_at": last_poll_at if started < last_poll_at < due_at else due_at} | seen.columns
        if turn.succeeded_at:
            values["interval_minutes"] = round((started - turn.succeeded_at) / timedelta(minutes=1), 1)
        return values | ({"seen_until": started} if seen.visible else {})

    def _failed(self, turn: Turn, setback: AccountSetback) -> dict[str, Any]:
        first = min(FIRST_RETRY, self.interval) if setback.problem == FAILING else self.interval
        wait = setback.wait or min(first * 2 ** min(turn.failures, 12), max(LONGEST_WAIT, self.interval))
        values: dict[str, Any] = {"failures": turn.failures + 1, "due_at": self.clock() + wait}
        if setback.problem != FAILING or turn.failures >= TOLERATED:
            values["problem"] = setback.problem
        if setback.problem in (EXPIRED, REMOVED):
            values |= {"token": None, "token_expires_at": None}
        return values | ({"paused_until": self.clock() + setback.wait} if setback.wait else {})

    def _poll(self, turn: Turn, intake: Intake, now: datetime) -> Sighting:
        """An unexpected exception counts against this account, so that it cannot stop the others."""
        try:
            return self.poller.poll(turn, intake, now)
        except Setback, MonitorError:
            raise
        except Exception as error:
            log.exception("poll_failed", platform=self.platform, account=turn.id)
            raise AccountSetback(f"polling failed with {type(error).__name__}. Please report it") from None

    def take(self, turn: Turn) -> Tally:
        self.turn, started, seen = turn, self.clock(), None
        intake = Intake(self.database, self.clock, Directory({self.platform: {turn.handle: turn.user_id}}))
        values: dict[str, Any] = {}
        try:
            seen = self._poll(turn, intake, started)
            values = self._succeeded(turn, seen, started)
        except Setback as setback:
            if isinstance(setback, PlatformSetback):
                self._pause(setback)
                # This account's call may be the cause, so the others go first after the pause.
                values = {"failures": turn.failures + 1, "due_at": self.clock() + setback.wait}
            elif isinstance(setback, AccountSetback):
                values = self._failed(turn, setback)
                log.warning("account_failed", platform=self.platform, account=turn.id, cause=setback.cause)
            if not isinstance(setback, Interrupted):
                intake.tally.drop(Reason.UNCOLLECTED, f"{turn.user}, {self.platform}: {setback.cause}")
        tally = intake.finish()  # the posts are stored before the success is
        with self.database.write() as connection:
            users.lock(connection, [turn.user_id])
            wanted = accounts.still_wanted(connection, turn, self.clock())
            released = {"paused_until": None, "scheduled_at": self.clock()}
            accounts.change(connection, turn.id, **released | (values if wanted else {}))
            if seen and wanted:
                if (pause := accounts.paused(connection, self.platform)) and not pause.is_active(started):
                    accounts.pause(connection, self.platform, None, None)
                if gap := seen.gap or (tally.total("refused") and (turn.succeeded_at or turn.starts_at, started)):
                    accounts.note_gap(connection, turn.id, *gap, started - timedelta(days=self.settings.stale_days))
        return tally


class Collector:
    """For one platform."""

    def __init__(
        self, platform: Platform, database: Database, settings: Settings, clock: Clock, stopping: threading.Event
    ) -> None:
        self.platform, self.database, self.settings, self.clock = platform, database, settings, clock
        self.stopping = stopping
        self.wait: Callable[[float], object] = stopping.wait
        self.idle: list[Lane] = []  # kept, because each has a token and connections

    def _claim(self, by: datetime | None, user: str | None) -> Turn | None:
        with self.database.read() as connection:
            pause, now = accounts.paused(connection, self.platform), self.clock()
            if (pause and pause.is_active(now)) or not accounts.any_due(connection, self.platform, now):
                return None
        with self.database.write() as connection:
            return accounts.claim(connection, self.platform, now, by or now, HOLD, user)

    def collect(self, by: datetime | None = None, user: str | None = None) -> Tally:
        """Until no account is due. Several threads may be here at once."""
        tally = Tally()
        while not self.stopping.is_set() and (turn := self._claim(by, user)):
            try:
                lane = self.idle.pop()
            except IndexError:
                lane = Lane(self)
            try:
                tally.add(lane.take(turn))
            finally:
                self.idle.append(lane)
        return tally

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()

    def round(self, ahead: timedelta | None, user: str | None) -> Tally:
        """One turn for each account that is due within `ahead`, or for all."""
        tally, started = Tally(), self.clock()
        with self.database.write() as connection:
            waiting = accounts.make_due(
                connection, self.platform, started, None if ahead is None else started + ahead, user
            )
        with closing(self), ThreadPoolExecutor(LANES) as pool:
            try:
                for part in pool.map(lambda _: self.collect(started, user), range(LANES)):
                    tally.add(part)
            except BaseException:
                self.stopping.set()
                raise
        with self.database.read() as connection:
            pause, now = accounts.paused(connection, self.platform), self.clock()
            if (
                pause
                and pause.is_active(now)
                and accounts.any_due(connection, self.platform, pause.until)
                and not tally.problems()
            ):
                tally.drop(Reason.UNCOLLECTED, f"{pause.problem}. Calls are paused until {pause.until:%H:%M} UTC")
        if waiting:
            log.info("accounts_waiting", platform=self.platform, accounts=waiting)
        return tally


def collectors(database: Database, settings: Settings, clock: Clock, stopping: threading.Event) -> list[Collector]:
    return [Collector(name, database, settings, clock, stopping) for name in PLATFORMS if settings.collects(name)]
