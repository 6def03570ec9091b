"""Lists, adds, changes and removes staff members."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from hashlib import sha256
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection

from monitor.clock import Clock, stamp
from monitor.errors import InputError
from monitor.notify import assignment, delivery
from monitor.notify import rota as rotas
from monitor.notify.channels import Channel, Letter
from monitor.notify.rota import Rota
from monitor.settings import Settings
from monitor.sources import roster
from monitor.store import audit, case_loads, dialects, outbox, staff
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database
from monitor.store.staff import Member

INVITATION_LIFE = timedelta(days=3)
SYSTEM_PREFIX = "system:"  # of the account that runs a command, which no member may pose as


@dataclass(frozen=True)
class Details:
    """None changes nothing, and an empty value clears."""

    channels: Sequence[Channel] | None = None
    webhooks: Sequence[Channel] | None = None
    language: str | None = None
    on_call: bool | None = None
    operator: bool | None = None
    backup: str | None = None
    cover: str | None = None
    away_until: datetime | str | None = None
    move_to: str | None = None
    invite: bool = False


@dataclass(frozen=True, slots=True)
class Listed:
    name: str
    people: int
    channels: str | None  # their kinds
    on_call: bool
    operator: bool
    backup: str | None
    away_until: date | datetime | None  # the last day away, or the time of return if that is not midnight
    cover: str | None
    language: str
    password: bool


def _describe_return(away_until: datetime, settings: Settings) -> date | datetime:
    local_time = away_until.astimezone(settings.timezone)
    return local_time.date() - timedelta(days=1) if local_time.time() == time.min else local_time


def listed(database: Database, settings: Settings, now: datetime) -> tuple[list[Listed], list[str]]:
    """The members, and the case workers whom rosters name but who are not members."""
    with database.read() as connection:
        rota, loads = rotas.load(connection, now), Counter[str]()
        for label, count in case_loads.sizes(connection).items():
            loads[member.name if (member := rota.named(label)) else label] += count
    names = {member.id: member.name for member in rota.members.values()}

    def describe(member: Member) -> Listed:
        back = member.away_until if rota.is_away(member) else None
        return Listed(
            name=member.name,
            people=loads[member.name],
            channels=member.channel_kinds,
            on_call=member.on_call,
            operator=member.operator,
            backup=names.get(member.backup_id or 0),
            away_until=_describe_return(back, settings) if back else None,
            cover=names.get(member.cover_id or 0),
            language=member.language,
            password=bool(member.password_hash),
        )

    return list(map(describe, rota.members.values())), [label for label in loads if not rota.named(label)]


def digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def _other(rota: Rota, member: Member, name: str) -> Member:
    if (other := rota.require(name)).id == member.id:
        raise InputError(f"{member.name!r} cannot stand in for themselves. Name someone else.")
    return other


def _columns(connection: Connection, database: Database, rota: Rota, member: Member, given: Details) -> dict[str, Any]:
    values = {
        name: getattr(given, name) for name in ("language", "on_call", "operator") if getattr(given, name) is not None
    }
    for role in ("backup", "cover"):
        if (name := getattr(given, role)) is not None:
            values[f"{role}_id"] = _other(rota, member, name).id if name else None
    if given.away_until is not None:
        values["away_until"] = given.away_until or None
        if isinstance(given.away_until, datetime) and given.away_until <= rota.now:
            raise InputError("--away-until is in the past. Give the last day away, or an empty value.")
    if values.get("away_until", rota.is_away(member)) and not values.get("cover_id", member.cover_id):
        raise InputError(f"{member.name!r} needs cover while away. Give --cover.")
    if given.channels is not None or given.webhooks is not None:
        before = delivery.channels_of(connection, database, member)
        services = [one for one in before if not one.secret] if given.channels is None else given.channels
        webhooks = [one for one in before if one.secret] if given.webhooks is None else given.webhooks
        values |= delivery.seal(connection, database, [*services, *webhooks])
    return values


def _move(connection: Connection, rota: Rota, member: Member, to: str, actor: Actor) -> None:
    heir = _other(rota, member, to)
    moved = case_loads.reassign(connection, rotas.spellings(connection, member.name), heir.name, actor.at)
    audit.record(
        connection, actor, "changed", map(Subject, moved), audit.describe_change("case_worker", member.name, heir.name)
    )


def _get_audited_fields(rota: Rota, member: Member) -> dict[str, object]:
    names = {staff_id: other.name for staff_id, other in rota.members.items()}
    return {
        "language": member.language,
        "on_call": member.on_call,
        "operator": member.operator,
        "backup": names.get(member.backup_id or 0),
        "cover": names.get(member.cover_id or 0),
        "away_until": member.away_until and stamp(member.away_until),
    }


def _describe_changes(rota: Rota, old: Member, new: Member) -> str:
    """For the audit: each changed field with its old and new value, but a secret field by its name alone."""
    old_fields, new_fields = _get_audited_fields(rota, old), _get_audited_fields(rota, new)
    changes = [
        audit.describe_change(name, old_value, new_fields[name])
        for name, old_value in old_fields.items()
        if old_value != new_fields[name]
    ]
    changes += [name for name in ("channels", "invitation") if getattr(old, name) != getattr(new, name)]
    return "; ".join([old.name, *changes])


def _settle(connection: Connection, before: Rota, settings: Settings) -> None:
    """Refuse the loss of the last on-call contact, and hand over each alert whose assignee changed."""
    after = rotas.load(connection, before.now)
    if after.has_nobody_to_tell() and not before.has_nobody_to_tell() and not settings.reports_only:
        raise InputError("That would leave no on-call contact with a channel. Give another member --on-call first.")
    assignment.reconcile(connection, after)


def save(database: Database, settings: Settings, name: str, given: Details, actor: Actor, *, new: bool) -> str | None:
    """Returns the link to set a password, if one was made."""
    with database.write() as connection:
        dialects.lock_administration(connection)
        before = rotas.load(connection, actor.at)
        if new:
            name = roster.parse({"user": name}).get("user", "")
            if not name or name.casefold().startswith(SYSTEM_PREFIX) or name.casefold() == "daemon":
                raise InputError("Give the member's name as the rosters spell it in case_worker.")
            if before.named(name):
                raise InputError(f"{name!r} is on the staff already. Use `monitor staff edit`.")
            member = Member(staff.add(connection, name, settings.language), name, settings.language)
        else:
            member = before.require(name)
        values, token = _columns(connection, database, before, member, given), None
        if new or given.invite:
            token = secrets.token_urlsafe(32)
            values |= {"invitation": digest(token), "invited_at": actor.at, "password_hash": None}
            staff.end_sessions(connection, member.id)
        if given.move_to:
            _move(connection, before, member, given.move_to, actor)
        staff.change(connection, member.id, **values)
        outbox.hurry(connection, member.id, actor.at)
        if "channels" in values:
            outbox.clear_past_failures(connection, member.id)
        _settle(connection, before, settings)
        detail = _describe_changes(before, member, replace(member, **values))
        audit.record(connection, actor, "added staff" if new else "changed staff", detail=detail)
    return token and f"{settings.public_url}/welcome/{token}"


def remove(database: Database, settings: Settings, name: str, move_to: str | None, actor: Actor) -> None:
    with database.write() as connection:
        dialects.lock_administration(connection)
        before = rotas.load(connection, actor.at)
        member = before.require(name)
        if move_to:
            _move(connection, before, member, move_to, actor)
        elif set(rotas.spellings(connection, member.name)) & set(case_loads.case_workers(connection)):
            raise InputError(f"{member.name!r} still looks after people. Give --move-to.")
        if away := [one.name for one in before.members.values() if one.cover_id == member.id and before.is_away(one)]:
            raise InputError(f"{member.name!r} is covering for {away[0]!r}. Give them another --cover first.")
        staff.remove(connection, member.id)
        _settle(connection, before, settings)
        audit.record(connection, actor, "removed staff", detail=member.name)


def send_test(database: Database, settings: Settings, name: str, clock: Clock) -> dict[Channel, str | None]:
    with database.read() as connection:
        member = rotas.load(connection, clock()).require(name)
        if not (channels := delivery.channels_of(connection, database, member)):
            raise InputError(f"{member.name!r} has no channel. Give one with `monitor staff edit --channel`.")
    letter = Letter(uuid4().hex, member.name, member.language, {"kind": "test"}, clock())
    problems = delivery.send_all(channels, letter, settings, clock)
    if not any(problems.values()):
        with database.write() as connection:
            outbox.clear_past_failures(connection, member.id)
    return problems
