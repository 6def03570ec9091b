"""Each account's turn at its platform's API, and the quota that they share."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, or_, select, update

from monitor.clock import MAX_SKEW, is_due
from monitor.sources.post import Platform
from monitor.sources.setbacks import LIMIT_REACHED
from monitor.store import dialects
from monitor.store.tables import accounts, platforms, users
from monitor.store.tables.participants import earlier_consents
from monitor.store.users import alerted, consenting, matching

MAX_PLATFORM_PAUSE = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Turn:
    """An account that one collector holds."""

    id: int
    user_id: int
    user: str
    starts_at: datetime  # of the earliest consent
    ends_at: datetime
    handle: str
    failures: int
    succeeded_at: datetime | None
    collected_from: datetime | None
    rechecked_at: datetime | None
    token: str | None
    token_expires_at: datetime | None
    calls_on: date | None
    calls: int


@dataclass(frozen=True, slots=True)
class Pause:
    until: datetime
    problem: str

    def is_active(self, now: datetime) -> bool:
        return not is_due(self.until, now, MAX_PLATFORM_PAUSE)

    @property
    def lasting(self) -> bool:
        """A rate limit passes by itself."""
        return not self.problem.endswith(LIMIT_REACHED)


def _reached(column: Any, now: datetime) -> ColumnElement[bool]:
    return or_(column.is_(None), column <= now)


def _collectable(platform: Platform, now: datetime) -> list[ColumnElement[bool]]:
    allowed = [accounts.c.token.is_not(None)] if platform == "weibo" else []
    return [accounts.c.platform == platform, accounts.c.user_id == users.c.id, consenting(now), *allowed]


def _due(platform: Platform, now: datetime, by: datetime) -> list[ColumnElement[bool]]:
    """A schedule that was written in the future came from a wrong clock, and is void."""
    is_scheduled = _reached(accounts.c.due_at, by) & _reached(accounts.c.paused_until, now)
    return [*_collectable(platform, now), is_scheduled | (accounts.c.scheduled_at > now + MAX_SKEW)]


def any_due(connection: Connection, platform: Platform, now: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(*_due(platform, now, now)))))


def make_due(connection: Connection, platform: Platform, now: datetime, by: datetime | None, user: str | None) -> int:
    """Bring forward the accounts that are due `by` then, or all. Returns how many must still wait."""
    which = _collectable(platform, now) + ([users.c.name == user] if user else [])
    which += [_reached(accounts.c.due_at, by)] if by else []
    ordered = select(accounts.c.id).where(*which).order_by(accounts.c.id).with_for_update(of=accounts).correlate(None)
    brought = update(accounts).where(accounts.c.id.in_(ordered)).values(due_at=None)
    return sum(bool(until and until > now) for until in connection.scalars(brought.returning(accounts.c.paused_until)))


def claim(
    connection: Connection, platform: Platform, now: datetime, by: datetime, hold: timedelta, user: str | None
) -> Turn | None:
    """Lease the next account that is due `by` then.

    When the quota is short, people with open alerts go first. An account that keeps failing loses that precedence,
    since its calls may be what pauses the platform.
    """
    earlier = select(func.min(earlier_consents.c.starts_at)).where(earlier_consents.c.user_id == users.c.id)
    earliest = earlier.scalar_subquery()
    user_columns = {
        "user": users.c.name,
        "starts_at": case((earliest < users.c.starts_at, earliest), else_=users.c.starts_at),
        "ends_at": users.c.ends_at,
    }
    query = select(*((dict(accounts.c.items()) | user_columns)[name].label(name) for name in Turn.__slots__))
    query = query.where(*_due(platform, now, by), *matching(user)).order_by(
        ~(alerted() & (accounts.c.failures <= 1)),
        accounts.c.due_at.asc().nulls_first(),
        accounts.c.failures,
        accounts.c.succeeded_at.asc().nulls_first(),
    )
    row = connection.execute(query.limit(1).with_for_update(skip_locked=True, of=accounts)).mappings().first()
    if not row:
        return None
    # Posts written before a success that is dated in the future may not have been read.
    times = {name: row[name] for name in ("succeeded_at", "rechecked_at")}
    cleared: dict[str, Any] = {name: None for name, at in times.items() if at and at > now + MAX_SKEW}
    due_at = case((accounts.c.due_at > now, None), else_=accounts.c.due_at)
    lease = {"paused_until": now + hold, "scheduled_at": now, "due_at": due_at}
    connection.execute(update(accounts).where(accounts.c.id == row["id"]).values(lease | cleared))
    return replace(Turn(**row), **cleared)


def change(connection: Connection, account_id: int, **values: Any) -> None:
    connection.execute(update(accounts).where(accounts.c.id == account_id), values)


def still_wanted(connection: Connection, turn: Turn, now: datetime) -> bool:
    """Whether the consent and the token that the turn began with still stand."""
    same = (accounts.c.id == turn.id, accounts.c.token.is_not_distinct_from(turn.token))
    query = select(accounts.c.id).where(*same, accounts.c.user_id == users.c.id, consenting(now))
    return connection.scalar(query) is not None


def note_gap(connection: Connection, account_id: int, start: datetime, end: datetime, forget: datetime) -> None:
    """A recent gap is widened, not replaced."""
    recent = (accounts.c.gap_until > forget) & (accounts.c.gap_from < start)
    start_value = case((recent, accounts.c.gap_from), else_=start)
    connection.execute(update(accounts).where(accounts.c.id == account_id).values(gap_from=start_value, gap_until=end))


def _platform(connection: Connection, platform: Platform) -> Any:
    dialects.insert_new(connection, platforms, [{"platform": platform, "calls": 0}])
    return update(platforms).where(platforms.c.platform == platform)


def take_call(connection: Connection, platform: Platform, limit: int, now: datetime) -> bool:
    """Count a call against this minute's quota, unless that is used up."""
    minute = now.replace(second=0, microsecond=0)
    fresh = platforms.c.minute.is_(None) | is_due(platforms.c.minute, minute - timedelta(seconds=1), timedelta())
    counted = {"minute": minute, "calls": case((fresh, 1), else_=platforms.c.calls + 1)}
    statement = _platform(connection, platform).where(fresh | (platforms.c.calls < limit)).values(counted)
    return bool(connection.execute(statement).rowcount)


def pause(connection: Connection, platform: Platform, until: datetime | None, problem: str | None) -> None:
    connection.execute(_platform(connection, platform).values(paused_until=until, problem=problem))


def paused(connection: Connection, platform: Platform) -> Pause | None:
    """The last pause, until a call succeeds after it."""
    query = select(*platforms.c["paused_until", "problem"]).where(platforms.c.platform == platform)
    row = connection.execute(query.where(platforms.c.paused_until.is_not(None))).first()
    return Pause(*row) if row else None
