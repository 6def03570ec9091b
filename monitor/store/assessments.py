"""What assessing a user reads and writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select, case, delete, exists, func, literal, select

from monitor.clock import is_due
from monitor.risk.assessment import Assessment, Review
from monitor.risk.fusion import Signal
from monitor.risk.rules import RISK_DEFINITIONS, Risk
from monitor.store import dialects
from monitor.store.alerts import FALSE_ALARM
from monitor.store.queue import consented, quarantined
from monitor.store.tables import LEASED, alerts, assessments, evidence, imports, queue, scores, users
from monitor.store.tables.cases import assessment_failures
from monitor.store.users import consent_state, covers, lock, mark_due

REASSESS_AFTER = timedelta(days=1)  # windows move
RETRY_AFTER = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class DueUser:
    id: int
    name: str
    cohort: str | None
    consent: str
    importing: bool


@dataclass(frozen=True, slots=True)
class History:
    signals: dict[Risk, list[Signal]] = field(default_factory=lambda: {risk: [] for risk in RISK_DEFINITIONS})
    unscored: list[datetime] = field(default_factory=list)
    reviewed: dict[Risk, dict[tuple[int, int], Review]] = field(
        default_factory=lambda: {risk: {} for risk in RISK_DEFINITIONS}
    )


@dataclass(frozen=True, slots=True)
class Outline:
    oldest: datetime
    strongest: float
    strongest_acute: float | None


def any_due(connection: Connection, now: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(is_due(users.c.due_at, now, REASSESS_AFTER)))))


def claim_due(connection: Connection, now: datetime, limit: int, user_id: int | None = None) -> list[DueUser]:
    """Lock due users that nobody else holds, those with new scores first."""
    due = select(users.c.id).where(is_due(users.c.due_at, now, REASSESS_AFTER)).order_by(users.c.due_at).limit(limit)
    if user_id is not None:
        due = due.where(users.c.id == user_id)
    ids = connection.scalars(due.with_for_update(skip_locked=True, key_share=True)).all()
    # A second statement sees all that was committed before the locks were taken.
    importing = exists().where(imports.c.user_id == users.c.id)
    flags = (consent_state(now).label("consent"), importing.label("importing"))
    details = select(*users.c["id", "name", "cohort"], *flags).where(users.c.id.in_(ids)).order_by(users.c.id)
    return [DueUser(**row) for row in connection.execute(details).mappings()]


def _covered(query: Select[*tuple[Any, ...]], user_ids: Sequence[int], since: datetime) -> Select[*tuple[Any, ...]]:
    theirs = (scores.c.user_id.in_(user_ids), users.c.id.in_(user_ids))  # both, or PostgreSQL reads every user to join
    covered = (scores.c.created_at >= since, covers(scores.c.created_at))
    return query.join_from(scores, users).where(*theirs, *covered)


def outlines(connection: Connection, user_ids: Sequence[int], risk: Risk, since: datetime) -> dict[int, Outline]:
    """Of the scores that `histories` would read, for the users who have any."""
    probability = scores.c[RISK_DEFINITIONS[risk].column]
    query = select(scores.c.user_id, func.min(scores.c.created_at), func.max(probability), func.max(scores.c.acute))
    query = query.where(probability.is_not(None)).group_by(scores.c.user_id)
    return {user_id: Outline(*rest) for user_id, *rest in connection.execute(_covered(query, user_ids, since))}


def histories(connection: Connection, user_ids: Sequence[int], since: datetime, now: datetime) -> dict[int, History]:
    found = {user_id: History() for user_id in user_ids}
    shared = scores.c["user_id", "post", "revision", "created_at", "acute", "reduced"]
    by_risk = [scores.c[risk.column + suffix] for risk in RISK_DEFINITIONS.values() for suffix in ("", "_hits")]
    rows = connection.execute(_covered(select(*shared, *by_risk), user_ids, since)).all()
    for user_id, post, revision, created_at, acute, reduced, *values in rows:
        for index, signals in enumerate(found[user_id].signals.values()):
            if (probability := values[2 * index]) is not None:  # null is unknown, not 0
                signals.append(Signal(post, revision, created_at, probability, values[2 * index + 1], acute, reduced))
    # Filtered here: until it has statistics on an import, PostgreSQL would read the whole queue by the other index.
    waiting = select(*queue.c["user_id", "created_at", "fresh"]).where(consented(), ~quarantined(now))
    for user_id, created_at, fresh in connection.execute(waiting.where(queue.c.user_id.in_(user_ids))).all():
        if fresh and created_at >= since:
            found[user_id].unscored.append(created_at)
    # In two steps, because for a join PostgreSQL reads everyone's evidence.
    theirs = select(*alerts.c["id", "user_id", "risk", "outcome"]).where(alerts.c.user_id.in_(user_ids))
    resolved = {alert.id: alert for alert in connection.execute(theirs.where(alerts.c.state == "resolved"))}
    reviewed = select(*evidence.c["alert_id", "post", "revision", "acute"]).where(evidence.c.alert_id.in_(resolved))
    for alert_id, post, revision, acute in (
        connection.execute(reviewed.order_by(evidence.c.alert_id)) if resolved else ()
    ):
        alert = resolved[alert_id]
        found[alert.user_id].reviewed[alert.risk][post, revision] = Review(alert.outcome == FALSE_ALARM, acute)
    return found


def save(
    connection: Connection, user_ids: Sequence[int], results: Iterable[tuple[int, Assessment]], now: datetime
) -> None:
    """Replace these users' assessments, and set when each is next due."""
    for table in (assessments, assessment_failures):
        connection.execute(delete(table).where(table.c.user_id.in_(user_ids)))
    rows = [
        {
            "user_id": user_id,
            "risk": result.risk,
            "posts": result.posts,
            "assessed_at": now,
            "week_before": result.week_before,
        }
        | {"score": fusion.score, "global_part": fusion.global_part, "local_part": fusion.local_part}
        for user_id, result in results
        if (fusion := result.fusion)
    ]
    dialects.insert_many(connection, assessments, rows)
    ends_first = (users.c.ends_at > now) & (users.c.ends_at < now + REASSESS_AFTER)  # then open alerts need a notice
    next_time = case((ends_first, users.c.ends_at), else_=literal(now + REASSESS_AFTER, users.c.due_at.type))
    mark_due(connection, users.c.id.in_(user_ids), at=next_time)


def record_failure(connection: Connection, user_id: int, error: str, now: datetime) -> None:
    """Record that assessing the user raised an exception of type `error`, and schedule a retry."""
    if lock(connection, [user_id]):  # empty if the user was erased meanwhile
        mark_due(connection, users.c.id == user_id, at=now + RETRY_AFTER)
        dialects.insert_new(connection, assessment_failures, [{"user_id": user_id, "error": error}])


def count_failures(connection: Connection) -> int:
    """Return the number of users whose last assessment failed."""
    return connection.scalar(select(func.count()).select_from(assessment_failures)) or 0


def wake_abandoned(connection: Connection, now: datetime) -> None:
    """A post that kills its worker lands in quarantine with nobody left to mark its user as due."""
    last = select(func.min(assessments.c.assessed_at)).where(assessments.c.user_id == queue.c.user_id).scalar_subquery()
    mark_due(
        connection, users.c.id.in_(select(queue.c.user_id).where(LEASED, quarantined(now), queue.c.leased_until > last))
    )
