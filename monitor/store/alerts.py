"""Opens and changes alerts. The caller holds the user's lock, or takes it through `locked`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, insert, select, update

from monitor.risk.assessment import Finding
from monitor.risk.fusion import Signal
from monitor.risk.rules import PRIORITIES, RISK_DEFINITIONS, Priority, Risk
from monitor.sources.post import own_words
from monitor.store import users
from monitor.store.tables import UNRESOLVED, alerts, evidence, posts, scores, steps

FindTerms = Callable[[str, str], list[str]]  # from a text and a risk's score column

PAGE = 500
FALSE_ALARM = "false alarm"
OUTCOMES = ("support given", "referred", FALSE_ALARM)


@dataclass(frozen=True, slots=True)
class Standing:
    id: int
    user_id: int
    risk: Risk
    state: str
    priority: Priority
    score: float
    version: int
    reviewed_version: int
    notice: str | None
    acknowledged_by: str | None
    resolved_by: str | None


class StoredEvidence(NamedTuple):
    probability: float
    acute: bool


_STANDING = select(*alerts.c[Standing.__slots__])


def rank_priority(column: ColumnElement[Any]) -> ColumnElement[int]:
    """Return a sort key that puts the highest priority first."""
    return case({priority: index for index, priority in enumerate(PRIORITIES)}, value=column)


def unresolved(connection: Connection, user_ids: Collection[int]) -> list[Standing]:
    return [Standing(*row) for row in connection.execute(_STANDING.where(alerts.c.user_id.in_(user_ids), UNRESOLVED))]


def locked(connection: Connection, alert_id: int) -> Standing | None:
    users.lock(connection, connection.scalars(select(alerts.c.user_id).where(alerts.c.id == alert_id)).all())
    row = connection.execute(_STANDING.where(alerts.c.id == alert_id)).first()
    return Standing(*row) if row else None


def get_evidence(connection: Connection, alert_id: int) -> dict[tuple[int, int], StoredEvidence]:
    """Return the alert's evidence by (post, revision)."""
    query = select(*evidence.c["post", "revision", "probability", "acute"]).where(evidence.c.alert_id == alert_id)
    return {(post, revision): StoredEvidence(*rest) for post, revision, *rest in connection.execute(query)}


def get_figures(finding: Finding) -> dict[str, float]:
    return asdict(finding.fusion) | {"threshold": finding.threshold}


def create(
    connection: Connection, user_id: int, risk: Risk, finding: Finding, notice: str | None, now: datetime
) -> int:
    values: dict[str, Any] = {
        "user_id": user_id,
        "risk": risk,
        "state": "open",
        "priority": finding.priority,
        "notice": notice,
    }
    values |= {"opened_at": now, "updated_at": now, **get_figures(finding)}
    alert_id: int = connection.execute(insert(alerts).returning(alerts.c.id), values).scalar_one()
    return alert_id


def change(connection: Connection, alert_id: int, now: datetime, **values: Any) -> None:
    statement = update(alerts).where(alerts.c.id == alert_id).values(change_count=alerts.c.change_count + 1)
    connection.execute(statement, values | {"updated_at": now})


def add_step(
    connection: Connection, alert_id: int, now: datetime, action: str, actor: str | None = None, note: str | None = None
) -> None:
    connection.execute(insert(steps), {"alert_id": alert_id, "at": now, "actor": actor, "action": action, "note": note})


def add_evidence(
    connection: Connection, alert_id: int, version: int, risk: Risk, signals: Sequence[Signal], find_terms: FindTerms
) -> None:
    column = RISK_DEFINITIONS[risk].column
    passage = (scores.c[f"{column}_{edge}"].label(f"passage_{edge}") for edge in ("start", "end"))
    scored = (*scores.c["post", "revision", "model"], scores.c[column].label("probability"), *passage)
    erased = (posts.c.gone + " before review").label("erased")
    query = select(*scored, *posts.c["text", "truncated", "platform", "is_submission"], erased).join_from(posts, scores)
    for start in range(0, len(signals), PAGE):
        chosen = posts.c.id.in_([signal.post for signal in signals[start : start + PAGE]])
        rows = [dict(row) for row in connection.execute(query.where(chosen)).mappings()]
        for row in rows:
            text = own_words(row["text"], row.pop("platform"), is_submission=row.pop("is_submission"))
            row |= {"alert_id": alert_id, "version": version, "terms": find_terms(text, column)}
        connection.execute(insert(evidence), rows)


def mark_acute(connection: Connection, alert_id: int, version: int, signals: Sequence[Signal]) -> None:
    """Flag the alert and these rows of its evidence as showing a plan or an act. The rows count as new in `version`."""
    for signal in signals:
        statement = update(evidence).filter_by(alert_id=alert_id, post=signal.post, revision=signal.revision)
        connection.execute(statement.values(acute=True, version=version))
    if signals:
        connection.execute(update(alerts).where(alerts.c.id == alert_id).values(acute=True))


def refresh_evidence(connection: Connection, alert_id: int, risk: Risk) -> bool:
    """Copy the current scores of the same texts into the alert's evidence. Return whether any row changed."""
    column = RISK_DEFINITIONS[risk].column
    probability = scores.c[column]
    passage = {
        f"passage_{edge}": func.coalesce(scores.c[f"{column}_{edge}"], evidence.c[f"passage_{edge}"])
        for edge in ("start", "end")
    }
    statement = update(evidence).where(
        evidence.c.alert_id == alert_id,
        scores.c.post == evidence.c.post,
        scores.c.revision == evidence.c.revision,
        probability.is_not(None),
        (probability != evidence.c.probability) | (scores.c.model != evidence.c.model),
    )
    return bool(connection.execute(statement.values(probability=probability, model=scores.c.model, **passage)).rowcount)
