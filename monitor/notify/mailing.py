"""One message for each staff member, however many alerts are theirs."""

from collections import Counter, defaultdict
from typing import Any, Literal

from sqlalchemy import Connection

from monitor.notify import assignment
from monitor.notify.rota import Rota
from monitor.store import assignments, outbox
from monitor.store.assignments import Assignment, Case
from monitor.store.staff import Member


class Mailing:
    """Gathers messages, and lets each recipient see the alerts in theirs."""

    def __init__(self, rota: Rota, kind: str) -> None:
        self.rota, self.kind = rota, kind
        self.grants = set[tuple[int, int]]()
        self.entries: dict[int, dict[int, dict[str, Any]]] = defaultdict(dict)  # by staff id, then alert id
        self.counts: dict[int, Counter[str]] = defaultdict(Counter)

    def _add_entry(self, staff_id: int, case: Case, reason: str) -> None:
        """The first `reason` for an alert wins."""
        entry = {"alert": case.alert, "priority": case.priority, "reason": reason}
        self.entries[staff_id].setdefault(case.alert, entry | ({"acute": True} if case.is_acute else {}))

    def tell(self, member: Member, case: Case, reason: str) -> None:
        if member != self.rota.named(case.case_worker):
            self.grants.add((member.id, case.alert))
        self._add_entry(member.id, case, "notice" if case.notice else reason)

    def tell_assignee(self, connection: Connection, case: Case, resolved: Assignment, reason: str) -> None:
        """Tell the assignee in `resolved` and record that. After a hand-over, tell the outgoing assignee too."""
        if not (assignee := self.rota.members.get(resolved.assignee_id or 0)):
            return
        assignment.mark_notified(connection, self.rota, case, resolved)
        outgoing_id, current_id = resolved.notified_id, (case.assignment or resolved).assignee_id
        if outgoing_id and outgoing_id not in (current_id, assignee.id):
            self._add_entry(outgoing_id, case, assignment.HANDED_OVER)
            reason = reason if reason == "escalated" else "assigned"
        self.tell(assignee, case, reason)

    def add_count(self, member: Member, field: Literal["unseen", "unscored"], count: int) -> None:
        self.counts[member.id][field] += count

    def send(self, connection: Connection) -> None:
        assignments.add_grants(connection, self.grants)
        for staff_id in sorted({*self.entries, *self.counts}):
            if self.rota.members[staff_id].channels:
                entries = list(self.entries[staff_id].values())
                message = {"kind": self.kind, "alerts": entries, **self.counts[staff_id]}
                outbox.add(connection, staff_id, message, self.rota.now)
