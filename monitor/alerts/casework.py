"""What a case worker does with an alert, from the command line or from its page."""

from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.sources.post import storable
from monitor.store import alert_search, alerts, assignments, audit, duties, users
from monitor.store.alert_search import Alert, Reach, Search
from monitor.store.alerts import OUTCOMES, Standing
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database

ACKNOWLEDGED, NOTED, UNREACHED = "acknowledged", "noted", "could not reach"
ACTIONS = (ACKNOWLEDGED, NOTED, UNREACHED, *OUTCOMES)
MAX_NOTE = 10_000


class NewEvidence(InputError):
    """The action would cover posts that its author has not seen."""


@dataclass
class Overtaken(InputError):
    """Someone else got there first."""

    alert: int
    state: str
    by: str | None

    def __str__(self) -> str:
        return f"Alert {self.alert} was already {self.state} by {self.by}."


def _missing(alert_id: int) -> InputError:
    return InputError(f"There is no alert {alert_id}. See `monitor alerts list`.")


def view(database: Database, alert_id: int, actor: Actor, reach: Reach | None = None) -> Alert:
    with database.write() as connection:
        if not (found := list(alert_search.find(connection, Search(alert_ids=[alert_id], reach=reach)))):
            raise _missing(alert_id)
        audit.record(connection, actor, "viewed", [Subject(found[0].user_id, alert_id, found[0].version)])
    return found[0]


def _check(connection: Connection, alert: Standing, action: str, actor: Actor, seen: int | None) -> None:
    if alert.state == "resolved" and action != NOTED:
        raise Overtaken(alert.id, alert.state, alert.resolved_by)
    if action in (NOTED, UNREACHED):
        return
    # Someone who never opened the alert knows at most what it was announced or last reviewed with.
    seen = seen or audit.version_seen(connection, actor.name, alert.id) or max(alert.reviewed_version, 1)
    if seen < alert.version:
        raise NewEvidence(f"Alert {alert.id} has newer evidence. Read it with `monitor alerts show {alert.id}` first.")


def _acknowledge(connection: Connection, alert: Standing, actor: Actor) -> bool:
    """Returns whether there was anything to acknowledge."""
    if not duties.end(connection, alert.id) and alert.reviewed_version == alert.version:
        return False
    taken = {"acknowledged_at": actor.at, "acknowledged_by": actor.name}
    alerts.change(connection, alert.id, actor.at, state=ACKNOWLEDGED, reviewed_version=alert.version, **taken)
    assignments.record_acknowledgement(connection, alert.id, actor.name)
    return True


def act(database: Database, alert_id: int, action: str, actor: Actor, note: str = "", seen: int | None = None) -> None:
    """`seen` is the version of the alert that the actor has before them."""
    if len(note := storable(note).replace("\r\n", "\n").strip()) > MAX_NOTE:
        raise InputError(f"The note is over the limit of {MAX_NOTE:,} characters. Shorten it.")
    if action == NOTED and not note:
        raise InputError("The note is empty.")
    with database.write() as connection:
        if not (alert := alerts.locked(connection, alert_id)):
            if action != ACKNOWLEDGED or not duties.end(connection, alert_id):
                raise _missing(alert_id)
            audit.record(connection, actor, "acknowledged a notice of erasure")
            return
        _check(connection, alert, action, actor, seen)
        if action == ACKNOWLEDGED and not _acknowledge(connection, alert, actor):
            if alert.acknowledged_by != actor.name:
                raise Overtaken(alert.id, alert.state, alert.acknowledged_by)
            if not note:
                return
        if action in OUTCOMES:
            _acknowledge(connection, alert, actor)
            ended = {"outcome": action, "resolved_at": actor.at, "resolved_by": actor.name}
            alerts.change(connection, alert.id, actor.at, state="resolved", **ended)
            users.mark_one_due(connection, alert.user_id)
        alerts.add_step(connection, alert.id, actor.at, action, actor.name, note or None)
        audit.record(
            connection, actor, "resolved" if action in OUTCOMES else action, [Subject(alert.user_id, alert.id)]
        )
