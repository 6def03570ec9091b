"""Tells the operator's contact when a check turns bad, and once a day anyway, so that silence means trouble."""

import json
from collections.abc import Sequence
from datetime import datetime

from monitor.clock import last_due
from monitor.notify import rota
from monitor.notify.messages import Message
from monitor.operation.health import Check
from monitor.settings import Settings
from monitor.store import dialects, marks, outbox
from monitor.store.database import Database

KNOWN, DAILY = "problems", "daily_word"
COUNTED = ("coverage", "quarantine", "tokens", "inbox", "assessment", "jobs", "channels")  # where one more is news


def message(bad: Sequence[Check]) -> Message:
    lines = [f"{check.check}: {check.detail.rstrip('.')}. {check.remedy or ''}".strip() for check in bad]
    return {"kind": "trouble" if bad else "well", "lines": lines}


def tell_operators(database: Database, settings: Settings, checks: Sequence[Check], now: datetime) -> None:
    bad = [check for check in checks if not check.ok]
    problems = {check.check: (check.value or 0) if check.check in COUNTED else 0 for check in bad}
    with database.write() as connection:
        dialects.lock_administration(connection)
        if not (operators := rota.load(connection, now).operators()):
            return
        known = json.loads(marks.get(connection, KNOWN) or "{}")
        marks.put(connection, KNOWN, json.dumps(problems))
        daily = marks.put(connection, DAILY, last_due(settings.digest_time, settings.timezone, now).isoformat())
        if daily or any(count > known.get(name, -1) for name, count in problems.items()):
            for member in operators:
                outbox.add(connection, member.id, message(bad), now)
