"""Reads alerts with their evidence and their history."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, delete, exists, func, or_, select

from monitor.clock import MAX_SKEW
from monitor.risk.rules import RISK_DEFINITIONS, Priority, Risk
from monitor.store import assignments, dialects
from monitor.store.alerts import rank_priority
from monitor.store.tables import alerts, contacts, duties, evidence, exported, posts, steps, users
from monitor.store.users import matching

PAGE = 500
STATES = ("open", "acknowledged", "resolved")
# Steps are counted, so that adding one need not lock the alert's row.
_STEP_COUNT = select(func.count()).where(steps.c.alert_id == alerts.c.id).correlate(alerts).scalar_subquery()
# A post's deletion changes its alert for a receiver. The expiry of its text does not.
_IS_DELETED_EVIDENCE = (evidence.c.alert_id == alerts.c.id) & ~evidence.c.erased.startswith("expired")
_DELETION_COUNT = select(func.count()).where(_IS_DELETED_EVIDENCE).correlate(alerts).scalar_subquery()
_EXPORT_REVISION = alerts.c.change_count + _STEP_COUNT + _DELETION_COUNT + 1
_STRONGEST_FIRST = (evidence.c.probability.desc(), evidence.c.post.desc())
_MODEL = select(evidence.c.model).where(evidence.c.alert_id == alerts.c.id).order_by(*_STRONGEST_FIRST).limit(1)
_QUEUE_ORDER = (
    alerts.c.state == "resolved",
    rank_priority(alerts.c.priority),
    alerts.c.acute.desc(),
    alerts.c.state != "open",
    case({risk: index for index, risk in enumerate(RISK_DEFINITIONS)}, value=alerts.c.risk),
    alerts.c.score.desc(),
    alerts.c.id,
)


@dataclass(frozen=True, slots=True)
class Evidence:
    platform: str
    post_id: str
    created_utc: datetime
    probability: float
    text: str
    truncated: bool
    edited_since: bool
    erased: str | None  # why there is no text
    model: str
    passage_start: int | None
    passage_end: int | None
    terms: Sequence[str] | None  # of the lexicon
    version: int  # the alert's, when this post joined it
    row: int
    acute: bool = False  # it shows a plan or an act
    edited_utc: datetime | None = None  # when this text replaced an earlier one
    passage: str | None = field(init=False)  # the part of the text that drove the score

    def __post_init__(self) -> None:
        found = None if self.passage_start is None else self.text[self.passage_start : self.passage_end]
        object.__setattr__(self, "passage", found or None)


@dataclass(frozen=True, slots=True)
class Step:
    at_utc: datetime
    actor: str | None
    action: str
    note: str | None


@dataclass(frozen=True, slots=True)
class Alert:
    id: int
    user: str
    cohort: str | None
    case_worker: str | None
    risk: Risk
    state: str
    priority: Priority
    score: float
    threshold: float
    global_part: float
    local_part: float
    opened_utc: datetime
    updated_utc: datetime
    evidence: Sequence[Evidence]  # plans and acts first, then the strongest
    version: int  # rises with new evidence
    reviewed_version: int
    notice: str | None  # that consent was paused, withdrawn or ended
    waiting_utc: datetime | None  # since when it has awaited an acknowledgement
    holder: str | None
    acknowledged_utc: datetime | None
    acknowledged_by: str | None
    resolved_utc: datetime | None
    resolved_by: str | None
    outcome: str | None
    steps: Sequence[Step]
    acute: bool  # some evidence shows a plan or an act
    model: str | None  # that scored the strongest evidence
    uid: str  # unlike `id`, never reused after a restore
    export_revision: int  # rises with every change
    user_id: int


@dataclass(frozen=True, slots=True)
class Reach:
    """What one staff member may see."""

    staff_id: int
    case_workers: Collection[str]  # themselves, and those whom they cover

    def escalated(self, alert: ColumnElement[Any]) -> ColumnElement[bool]:
        return exists().where(contacts.c.staff_id == self.staff_id, contacts.c.alert == alert)


@dataclass(frozen=True)
class Search:
    alert_ids: Collection[int] | None = None
    after_id: int = 0
    user: str | None = None
    risk: str | None = None
    cohort: str | None = None
    case_workers: Collection[str] | None = None
    states: Collection[str] = ()
    since: datetime | None = None  # of opening
    before: datetime | None = None
    open_at: datetime | None = None
    now: datetime | None = None  # for `open_at`: a later time came from a wrong clock, and counts as past
    unexported_to: str | None = None
    reach: Reach | None = None

    def has_case_worker(self, case_worker: str | None) -> bool:
        return self.case_workers is None or case_worker in self.case_workers

    def _is_reached(self, column: ColumnElement[datetime]) -> ColumnElement[bool]:
        is_reached = column <= self.open_at
        return is_reached | (column > self.now + MAX_SKEW) if self.now else is_reached

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        yield from matching(self.user, self.cohort, self.case_workers)
        yield alerts.c.id > self.after_id
        if self.alert_ids is not None:
            yield alerts.c.id.in_(self.alert_ids)
        if self.risk:
            yield alerts.c.risk == self.risk
        if self.states:
            yield alerts.c.state.in_(self.states)
        if self.since:
            yield alerts.c.opened_at >= self.since
        if self.before:
            yield alerts.c.opened_at < self.before
        if self.open_at:
            yield self._is_reached(alerts.c.opened_at)
            yield or_(alerts.c.resolved_at.is_(None), ~self._is_reached(alerts.c.resolved_at))
        if self.unexported_to:
            is_current = (exported.c.destination == self.unexported_to, exported.c.revision >= _EXPORT_REVISION)
            yield ~exists().where(exported.c.alert_id == alerts.c.id, *is_current)
        if self.reach:
            yield users.c.case_worker.in_(self.reach.case_workers) | self.reach.escalated(alerts.c.id)


def _evidence(connection: Connection, alert_ids: Sequence[int]) -> dict[int, list[Evidence]]:
    query = select(
        evidence.c.alert_id,
        posts.c.platform,
        func.coalesce(posts.c.version_of, posts.c.post_id),
        posts.c.created_at,
        *evidence.c["probability", "text", "truncated"],
        (evidence.c.revision < posts.c.revision) | posts.c.version_of.is_not(None),
        *evidence.c["erased", "model", "passage_start", "passage_end", "terms", "version", "post", "acute"],
        case((evidence.c.revision == posts.c.revision, posts.c.edited_at)),
    ).join_from(evidence, posts)
    order = (evidence.c.acute.desc(), evidence.c.probability.desc(), posts.c.created_at.desc(), posts.c.post_id)
    found = defaultdict(list)
    for alert_id, *values in connection.execute(query.where(evidence.c.alert_id.in_(alert_ids)).order_by(*order)):
        found[alert_id].append(Evidence(*values))
    return found


def _steps(connection: Connection, alert_ids: Sequence[int]) -> dict[int, list[Step]]:
    query = select(*steps.c["alert_id", "at", "actor", "action", "note"]).where(steps.c.alert_id.in_(alert_ids))
    found = defaultdict(list)
    for alert_id, *values in connection.execute(query.order_by(steps.c.id)):
        found[alert_id].append(Step(*values))
    return found


def _withheld(post: Evidence) -> Evidence:
    return replace(post, text="", post_id="", terms=None, erased=post.erased or "withheld, as consent was withdrawn")


def find(connection: Connection, search: Search | None = None, *, bare: bool = False) -> Iterator[Alert]:
    """In queue order, read a page at a time. `bare` ones have no evidence or steps."""
    renamed = {f"{name}_utc": alerts.c[f"{name}_at"] for name in ("opened", "updated", "acknowledged", "resolved")}
    renamed |= {"user": users.c.name, "waiting_utc": duties.c.since}
    query = select(
        *(column.label(name) for name, column in renamed.items()),
        *(column for column in (*alerts.c, *users.c["cohort", "case_worker"]) if column.name in Alert.__slots__),
        func.coalesce(assignments.select_assignee_name(alerts.c.id), alerts.c.acknowledged_by).label("holder"),
        _MODEL.scalar_subquery().label("model"),
        _EXPORT_REVISION.label("export_revision"),
        users.c.halted,
    ).select_from(alerts.join(users).outerjoin(duties, duties.c.alert == alerts.c.id))
    query = query.order_by(*_QUEUE_ORDER)
    rows = connection.execute(query.where(*(search or Search()).conditions()).execution_options(yield_per=PAGE))
    for page in rows.mappings().partitions():
        ids = [] if bare else [row["id"] for row in page]
        found, history = _evidence(connection, ids), _steps(connection, ids)
        for row in map(dict, page):
            shown = list(map(_withheld, found[row["id"]])) if row.pop("halted") == "withdrawn" else found[row["id"]]
            yield Alert(evidence=shown, steps=history[row["id"]], **row)


def last_id(connection: Connection) -> int:
    return connection.scalar(select(alerts.c.id).order_by(alerts.c.id.desc()).limit(1)) or 0


def mark_exported(connection: Connection, destination: str, revisions: Mapping[int, int]) -> None:
    """Record the `export_revision` that `destination` got of each alert. `revisions` is keyed by alert id."""
    for page in batched(sorted(revisions), PAGE, strict=False):
        existing = select(alerts.c.id).where(alerts.c.id.in_(page)).with_for_update(read=True, key_share=True)
        rows = [
            {"alert_id": alert_id, "destination": destination, "revision": revisions[alert_id]}
            for alert_id in connection.scalars(existing)
        ]
        connection.execute(delete(exported).where(exported.c.destination == destination, exported.c.alert_id.in_(page)))
        dialects.insert_new(connection, exported, rows)
