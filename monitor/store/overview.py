"""Users as the operator sees them: consent, coverage, scores and counts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import starmap
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, case, false, func, literal, select

from monitor.models.score import UNSUPPORTED
from monitor.risk.rules import RISK_DEFINITIONS
from monitor.sources.post import Platform
from monitor.store import dialects
from monitor.store.queue import quarantined
from monitor.store.tables import UNRESOLVED, accounts, alerts, assessments, posts, queue, scores, users
from monitor.store.tables.cases import assessment_failures
from monitor.store.users import DETAILS, consent_state, consenting, matching

PAGE = 1000


@dataclass(frozen=True, slots=True)
class Account:
    platform: Platform
    handle: str
    seen_until: datetime | None
    problem: str | None = None
    succeeded_at: datetime | None = None
    due_at: datetime | None = None
    interval_minutes: float | None = None
    gap_from: datetime | None = None
    gap_until: datetime | None = None
    token_expires_at: datetime | None = None
    posted_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Sight:
    """A user with what their coverage depends on, which takes no counting of posts."""

    id: int
    user: str
    consent: str  # active, paused, withdrawn or ended
    cohort: str | None
    case_worker: str | None
    consent_ref: str
    consent_date: date
    consent_from: date
    consent_until: date | None
    often_unsupported: bool  # over a quarter of their scored posts
    accounts: Sequence[Account]


@dataclass(frozen=True, slots=True)
class Overview(Sight):
    # One field for each entry of `RISK_DEFINITIONS`, in order. None is unknown.
    suicide: float | None
    self_harm: float | None
    depression: float | None
    posts: int
    posts_scored: int
    posts_unsupported: int  # scored, but in a script that the models do not read
    posts_pending: int
    posts_quarantined: int
    open_alerts: int
    assessment_error: str | None  # the exception's type, while the user's assessment fails


@dataclass(frozen=True, slots=True)
class Parts:
    risk: str
    score: float
    global_part: float
    local_part: float
    posts: int
    assessed_utc: datetime


def _count(table: Table, *which: Any) -> ColumnElement[int]:
    return select(func.count()).select_from(table).where(table.c.user_id == users.c.id, *which).scalar_subquery()


def _unsupported() -> ColumnElement[int]:
    return _count(scores, scores.c.language == literal(UNSUPPORTED, literal_execute=True))  # or no partial index serves


def _rows(
    connection: Connection, now: datetime, more: Sequence[ColumnElement[Any]], which: Sequence[ColumnElement[bool]]
) -> Iterator[tuple[Any, ...]]:
    """The fields of `Sight` and then `more`, by name, read a page at a time."""
    often = case((_unsupported() > 0, 4 * _unsupported() > _count(scores)), else_=false())
    query = select(users.c.id, users.c.name, consent_state(now), *users.c[DETAILS], often)
    width = len(query.selected_columns)
    query = query.add_columns(*more).where(*which).order_by(users.c.name)
    theirs = select(*accounts.c["user_id", *Account.__slots__]).order_by(accounts.c.platform)
    for page in connection.execute(query.execution_options(yield_per=PAGE)).partitions():
        owned, owners = defaultdict(list), dialects.among(connection, accounts.c.user_id, [row[0] for row in page])
        for account in connection.execute(theirs.where(owners)).all():
            owned[account[0]].append(Account(*account[1:]))
        yield from ((*row[:width], owned[row[0]], *row[width:]) for row in page)


def sights(
    connection: Connection, now: datetime, *, user: str | None = None, case_workers: Collection[str] | None = None
) -> Iterator[Sight]:
    return starmap(Sight, _rows(connection, now, (), matching(user, case_workers=case_workers)))


def overviews(
    connection: Connection,
    now: datetime,
    *,
    user: str | None = None,
    cohort: str | None = None,
    case_workers: Collection[str] | None = None,
) -> Iterator[Overview]:
    current = select(assessments.c.score).where(assessments.c.user_id == users.c.id, consenting(now))
    figures: list[ColumnElement[Any]] = [
        *(current.where(assessments.c.risk == risk).scalar_subquery() for risk in RISK_DEFINITIONS),
        _count(posts, posts.c.version_of.is_(None)),
        _count(scores),
        _unsupported(),
        _count(queue, queue.c.fresh, ~quarantined(now)),
        _count(queue, quarantined(now)),
        _count(alerts, UNRESOLVED),
        select(assessment_failures.c.error).where(assessment_failures.c.user_id == users.c.id).scalar_subquery(),
    ]
    return starmap(Overview, _rows(connection, now, figures, matching(user, cohort, case_workers)))


def parts(connection: Connection, user: str, now: datetime) -> list[Parts]:
    query = select(*assessments.c["risk", "score", "global_part", "local_part", "posts", "assessed_at"]).join(users)
    rows = connection.execute(query.where(users.c.name == user, consenting(now)).order_by(assessments.c.risk.desc()))
    return [Parts(*row) for row in rows]


def quarantined_posts(connection: Connection, user: str, now: datetime) -> list[dict[str, Any]]:
    post_id = func.coalesce(posts.c.version_of, posts.c.post_id).label("post_id")
    query = select(posts.c.platform, post_id, posts.c.created_at.label("created_utc"), posts.c.text)
    query = query.join_from(posts, queue).join(users, users.c.id == posts.c.user_id)
    rows = connection.execute(query.where(users.c.name == user, quarantined(now)).order_by(posts.c.created_at))
    return [dict(row) for row in rows.mappings()]
