"""Delivers the outbox. A message is retried until a channel takes it, so it may arrive twice, under one id."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import structlog
from sqlalchemy import Connection

from monitor.clock import Clock
from monitor.errors import MonitorError
from monitor.notify import assignment, channels, unscored
from monitor.notify import rota as rotas
from monitor.notify.channels import Channel, Letter
from monitor.notify.messages import Message
from monitor.notify.rota import Rota
from monitor.settings import Settings
from monitor.store import assignments, outbox
from monitor.store.assignments import Case
from monitor.store.database import Database
from monitor.store.staff import Member

LANES = 4
FIRST_RETRY, LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=5)
OTHER_CHANNELS_FOR = timedelta(hours=1)  # once one has taken the message

log = structlog.get_logger()


def seal(connection: Connection, database: Database, listed: Sequence[Channel]) -> dict[str, str | None]:
    """A staff member's columns for these channels."""
    if not listed:
        return {"channels": None, "channel_kinds": None}
    sealed = database.vault.key(connection).seal(json.dumps(list(map(asdict, listed))))
    return {"channels": sealed, "channel_kinds": " ".join(channel.kind for channel in listed)}


def channels_of(connection: Connection, database: Database, member: Member) -> list[Channel]:
    listed = json.loads(database.vault.key(connection).unseal(member.channels)) if member.channels else []
    return [Channel(**values) for values in listed]


def send_all(listed: Sequence[Channel], letter: Letter, settings: Settings, clock: Clock) -> dict[Channel, str | None]:
    with ThreadPoolExecutor(max(len(listed), 1)) as pool:
        return dict(
            zip(listed, pool.map(lambda one: channels.send(one, letter, settings, clock()), listed), strict=True)
        )


def _is_current(entry: dict[str, Any], case: Case | None, staff_id: int, is_contact: bool) -> bool:
    """Whether an alert's `entry` in a message to `staff_id` still applies."""
    if not case:
        return False
    is_assignee = bool(case.assignment and case.assignment.assignee_id == staff_id)
    match entry["reason"]:
        case assignment.HANDED_OVER:
            return not is_assignee
        case "assigned":
            return is_assignee and bool(case.waiting_since or not case.is_immediate)
        case "unfinished":
            return is_contact
        case "escalated":
            return is_contact and bool(case.escalation_count)
        case _:
            return is_contact and bool(case.waiting_since)


def _remove_obsolete(connection: Connection, rota: Rota, parcel: outbox.Parcel, settings: Settings) -> Message | None:
    """Return the message without the alerts and notices that no longer apply, or None if nothing is left of it."""
    if (entries := parcel.message.get("alerts")) is None:
        return parcel.message
    cases = {case.alert: case for case in assignments.list_cases(connection, [entry["alert"] for entry in entries])}
    contact_of = {
        case.alert
        for case in cases.values()
        if any(contact.member.id == parcel.staff_id for contact in assignment.get_route(rota, case))
    }
    current = [
        entry
        for entry in entries
        if _is_current(entry, cases.get(entry["alert"]), parcel.staff_id, entry["alert"] in contact_of)
    ]
    message = parcel.message | {"alerts": current}
    if "unscored" in message and not unscored.list_visible_notices(connection, rota, parcel.staff_id, settings):
        del message["unscored"]
    has_counts = message.keys() - {"kind", "alerts"}
    return message if current or has_counts else None


def _forward_trouble(connection: Connection, parcel: outbox.Parcel, now: datetime) -> None:
    """Copy a failed check's undeliverable message to the first contact whose channels are not failing."""
    rota, unreachable = rotas.load(connection, now), outbox.list_unreachable(connection)
    member = next((member for member in rota.get_operator_chain() if member.id not in unreachable), None)
    if member and member not in rota.operators():  # each operator has their own copy
        message_id = uuid5(NAMESPACE_OID, json.dumps([member.id, parcel.message, parcel.created_at.isoformat()])).hex
        outbox.add(connection, member.id, parcel.message, parcel.created_at, message_id)


def _record_attempt(
    database: Database, parcel: outbox.Parcel, accepted: Sequence[Channel], problems: Sequence[str], now: datetime
) -> None:
    reached = " ".join([parcel.reached, *(channel.digest for channel in accepted)]).strip()
    problem = "; ".join(problems) or (None if reached else "there is no channel")
    delivered_at = parcel.delivered_at or (now if reached else None)
    should_retry = problems and not (delivered_at and abs(now - delivered_at) > OTHER_CHANNELS_FOR)
    due_at = now + min(FIRST_RETRY * 2 ** min(parcel.attempts, 12), LONGEST_WAIT) if should_retry else None
    with database.write() as connection:
        outbox.change(connection, parcel.id, reached=reached, delivered_at=delivered_at, problem=problem, due_at=due_at)
        if not problem:
            outbox.clear_past_failures(connection, parcel.staff_id)
    if not problem:
        log.info("message_delivered", message=parcel.id, staff=parcel.staff_id)
        return
    log.warning("delivery_failed", message=parcel.id, staff=parcel.staff_id, cause=problem)
    if not reached and parcel.message["kind"] == "trouble":
        with database.write() as connection:
            _forward_trouble(connection, parcel, now)


def _deliver_one(database: Database, settings: Settings, clock: Clock, parcel: outbox.Parcel) -> None:
    try:
        with database.read() as connection:
            rota = rotas.load(connection, clock())
            if not (member := rota.members.get(parcel.staff_id)):
                return
            message = _remove_obsolete(connection, rota, parcel, settings)
            pending = [one for one in channels_of(connection, database, member) if one.digest not in parcel.reached]
    except Exception as error:  # the attempt is recorded, so that `status` shows it and other messages go on
        cause = str(error) if isinstance(error, MonitorError) else type(error).__name__
        _record_attempt(database, parcel, [], [f"cannot prepare the message: {cause}"], clock())
        return
    if not message:
        with database.write() as connection:
            outbox.change(connection, parcel.id, due_at=None)
        log.info("message_obsolete", message=parcel.id, staff=member.id)
        return
    letter = Letter(parcel.id, member.name, member.language, message, parcel.created_at)
    results = send_all(pending, letter, settings, clock)
    accepted = [channel for channel, problem in results.items() if not problem]
    problems = [f"{channel.kind}: {problem}" for channel, problem in results.items() if problem]
    _record_attempt(database, parcel, accepted, problems, clock())


def deliver(database: Database, settings: Settings, clock: Clock) -> None:
    """Try each message that is due now, once. Several threads and processes may be here at once."""
    started_at, lease_duration = clock(), timedelta(seconds=4 * settings.request_seconds)
    while True:
        now = clock()
        due_by = min(started_at, now)  # the clock may step back meanwhile
        max_delay = now - due_by + max(lease_duration, LONGEST_WAIT)
        with database.read() as connection:
            if not outbox.any_due(connection, due_by, max_delay):
                return
        with database.write() as connection:
            if not (parcel := outbox.lease(connection, due_by, max_delay, clock() + lease_duration)):
                return
        _deliver_one(database, settings, clock, parcel)
