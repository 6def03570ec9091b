"""The time, which everything else is handed."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Protocol, Self

Clock = Callable[[], datetime]
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)  # what is due then is due by any host's clock
MAX_SKEW = timedelta(minutes=5)  # between the clocks of two hosts
MAX_LEAP = timedelta(days=35)  # between two runs, before the clock needs confirmation


class _Condition(Protocol):
    def __or__(self, other: Self, /) -> Self: ...


class _Timestamp[Result](Protocol):
    """A datetime, or a SQL column of datetimes."""

    def __le__(self, other: datetime, /) -> Result: ...
    def __gt__(self, other: datetime, /) -> Result: ...


def now() -> datetime:
    return datetime.now(UTC)


def stamp(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def local(day: date, zone: tzinfo, at: time = time.min) -> datetime:
    """A time that daylight saving skips or repeats is still one instant."""
    return datetime.combine(day, at, zone).astimezone(UTC)


def last_due(at: time, zone: tzinfo, instant: datetime) -> date:
    """The latest day whose local time `at` has come."""
    today = instant.astimezone(zone).date()
    return today if local(today, zone, at) <= instant else today - timedelta(days=1)


def is_due[Result: _Condition](due_at: _Timestamp[Result], now: datetime, max_delay: timedelta) -> Result:
    """Return whether `due_at` has passed, or is more than `max_delay` ahead, which only a wrong clock can cause.

    `max_delay` is the longest delay that the writer of `due_at` ever schedules. A SQL column gives a SQL condition.
    """
    return (due_at <= now) | (due_at > now + max_delay + MAX_SKEW)
