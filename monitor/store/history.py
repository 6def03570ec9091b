"""Scores over time, for charts and for replaying thresholds."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from monitor.risk.rules import Risk
from monitor.store.alerts import FALSE_ALARM
from monitor.store.tables import alerts, assessments, evidence, scores, users
from monitor.store.users import alerted, consenting, matching

PAGE = 200


@dataclass(frozen=True, slots=True)
class User:
    id: int
    name: str
    cohort: str | None


@dataclass(frozen=True, slots=True)
class Rise:
    user_id: int
    user: str
    cohort: str | None
    case_worker: str | None
    risk: Risk
    week_before: float
    score: float


def consenting_users(
    connection: Connection, now: datetime, *, user: str | None, cohort: str | None
) -> Iterator[Sequence[User]]:
    """A page at a time."""
    query = (
        select(*users.c["id", "name", "cohort"]).where(consenting(now), *matching(user, cohort)).order_by(users.c.name)
    )
    for page in connection.execute(query.execution_options(yield_per=PAGE)).partitions():
        yield [User(*row) for row in page]


def emotions(
    connection: Connection, user_ids: Collection[int], since: datetime
) -> dict[int, list[tuple[datetime, str]]]:
    query = select(*scores.c["user_id", "created_at", "emotion"]).where(scores.c.emotion.is_not(None))
    found = defaultdict(list)
    for user_id, at, emotion in connection.execute(
        query.where(scores.c.user_id.in_(user_ids), scores.c.created_at >= since)
    ):
        found[user_id].append((at, emotion))
    return found


def real_alerts(
    connection: Connection, user_ids: Collection[int], risk: Risk, since: datetime
) -> dict[int, dict[int, set[int]]]:
    """By user, the posts behind each alert that was resolved as no false alarm."""
    query = select(*alerts.c["user_id", "id"], evidence.c.post).join_from(alerts, evidence)
    query = query.where(alerts.c.user_id.in_(user_ids), alerts.c.risk == risk, alerts.c.opened_at >= since)
    found: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for row in connection.execute(query.where(alerts.c.outcome != FALSE_ALARM)):
        found[row.user_id][row.id].add(row.post)
    return found


def rises(connection: Connection, now: datetime, least: float, case_workers: Collection[str] | None) -> list[Rise]:
    """Assessments with no open alert that rose by `least` in a week, the steepest first."""
    rise = assessments.c.score - assessments.c.week_before
    query = select(*users.c["id", "name", "cohort", "case_worker"], *assessments.c["risk", "week_before", "score"])
    query = query.join_from(users, assessments).where(consenting(now), rise >= least, ~alerted())
    query = query.where(*matching(case_workers=case_workers))
    return [Rise(*row) for row in connection.execute(query.order_by(rise.desc(), users.c.name))]
