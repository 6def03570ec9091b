"""Enrols people, changes their details and records new consents. Nobody is enrolled without recorded consent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import date, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from monitor.clock import local
from monitor.consent import Enrolment, Period
from monitor.errors import InputError
from monitor.sources.post import PLATFORMS
from monitor.store import audit, dialects, pauses, superseded, tombstones, users
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database

Outcome = Literal["enrolled", "updated", "unchanged"]
Details = Mapping[str, Any]  # fields of Enrolment; an omitted field keeps its value
EARLIEST = date(1990, 1, 1)
# These belong to one consent, so a new consent may repeat a value that the last one superseded.
CONSENT_FIELDS = ("consent_date", "consent_ref", "consent_from", "consent_until", "timezone")


class ErasedError(InputError):
    """The account's owner had their data erased, and has not consented since."""


def is_renewal(consent_date: date | None, before: Enrolment | None) -> bool:
    return bool(before and consent_date and consent_date > before.consent_date)


def merge_details(details: Details, before: Enrolment | None, now: datetime) -> Enrolment:
    """Apply `details` to `before` and validate the result. A renewal inherits no start, and no end that has passed."""
    values: dict[str, Any] = asdict(before) if before else {"consent_from": None}
    if before and is_renewal(details.get("consent_date"), before):
        values["consent_from"] = None
        if before.consent_until and before.consent_until < details["consent_date"]:
            values["consent_until"] = None
    values |= details
    if missing := [name for name in ("user", "consent_date", "consent_ref") if not values.get(name)]:
        raise InputError(
            f"{' and '.join(missing)} must be given: only named people with recorded consent are monitored"
        )
    person = Enrolment(**values | {"consent_from": values["consent_from"] or values["consent_date"]})
    if not (person.reddit or person.weibo):
        raise InputError("no account is named. Give reddit, weibo or both")
    if person.consent_date > (now + timedelta(hours=14)).date():  # today at UTC+14
        raise InputError(
            f"consent_date {person.consent_date} is in the future. Enrol the person once they have consented"
        )
    for name in ("consent_date", "consent_from"):
        if not EARLIEST <= getattr(person, name) <= date(now.year + 100, 1, 1):
            raise InputError(f"{name} {getattr(person, name)} is not plausible. Check the year")
    if person.consent_until and person.consent_until < person.consent_from:
        raise InputError(
            f"consent_until {person.consent_until} is before consent_from {person.consent_from}. Check both"
        )
    return person


def _describe_change(field: str, old: object, new: object) -> str:
    """For the audit, which holds no handle."""
    return field if field in PLATFORMS else audit.describe_change(field, old, new)


class Registrar:
    """Saves enrolments in one transaction, which holds the lock on administration."""

    def __init__(
        self, connection: Connection, database: Database, people: Iterable[Details], zone: ZoneInfo, actor: Actor
    ) -> None:
        dialects.lock_administration(connection)
        self.connection, self.zone, self.actor = connection, zone, actor
        self.audit_subjects = defaultdict[tuple[str, str | None], list[Subject]](list)  # by action and detail
        names = [name for details in people for key in PLATFORMS for name in _list_tombstones(details, key)]
        self.erased = tombstones.find(connection, database.vault, names)

    def save(self, person: Enrolment, before: Enrolment | None, *, from_roster: bool = False) -> Outcome:
        """Raises InputError before it writes anything."""
        if person == before:
            return "unchanged"
        self._require_not_erased(person)
        if not before:
            user_id = users.insert_user(self.connection, person, person.get_period(self.zone))
            self.audit_subjects["enrolled", None].append(Subject(user_id))
            return "enrolled"
        user_id, old_period = users.get_period(self.connection, person.user)
        period = self._get_new_period(person, before, old_period)
        users.update_user(self.connection, user_id, person, before, period, self.actor.at)
        changes = {name: old for name, old in asdict(before).items() if old != getattr(person, name)}
        superseded.add_values(self.connection, [(user_id, name, old) for name, old in changes.items()])
        if is_renewal(person.consent_date, before):
            self._renew(user_id, person, before, old_period, from_roster=from_roster)
            superseded.delete_values(self.connection, user_id, CONSENT_FIELDS)
        detail = "; ".join(_describe_change(name, old, getattr(person, name)) for name, old in changes.items())
        self.audit_subjects["changed", detail].append(Subject(user_id))
        return "updated"

    def _require_not_erased(self, person: Enrolment) -> None:
        for platform in PLATFORMS if self.erased else ():
            for name in _list_tombstones(asdict(person), platform):
                if (erased_on := self.erased.get(name)) and person.consent_date <= erased_on:
                    raise ErasedError(
                        f"that {platform} account's data was erased on {erased_on}. Only a later consent enrols it"
                    )

    def _get_new_period(self, person: Enrolment, before: Enrolment, old_period: Period) -> Period:
        """A bound whose day and zone are unchanged keeps its instant, whatever the service's zone is now."""
        period = person.get_period(self.zone)
        if person.timezone == before.timezone:
            if person.consent_from == before.consent_from:
                period = replace(period, starts_at=old_period.starts_at)
            if person.consent_until == before.consent_until:
                period = replace(period, ends_at=old_period.ends_at)
        return period

    def _renew(
        self, user_id: int, person: Enrolment, before: Enrolment, old_period: Period, *, from_roster: bool
    ) -> None:
        """Keep `before` as an earlier consent, and end a withdrawal that `person.consent_date` follows.

        A roster's consent that is dated the day of the withdrawal may precede it, so it does not end it.
        """
        zone, ends_at = person.get_zone(self.zone), old_period.ends_at
        consented_at = local(person.consent_date, zone)
        pause = pauses.get_open_pause(self.connection, user_id)
        if pause and pause.state == "withdrawn":
            ends_at = min(ends_at, pause.starts_at)
            next_day_at = local(person.consent_date + timedelta(days=1), zone)
            if pause.starts_at < consented_at:
                pauses.end_pause(self.connection, user_id, pause, min(consented_at, self.actor.at))
            elif pause.starts_at < next_day_at and not from_roster:
                pauses.end_pause(self.connection, user_id, pause, min(next_day_at, self.actor.at))
        if ends_at > consented_at:  # it was still in force, and the new consent replaces it from its own first day
            ends_at = min(ends_at, local(person.consent_from, zone))
        period = Period(old_period.starts_at, max(ends_at, old_period.starts_at))
        users.add_earlier_consent(self.connection, user_id, before, period)

    def write_audit(self) -> None:
        for (action, detail), subjects in self.audit_subjects.items():
            audit.record(self.connection, self.actor, action, subjects, detail)


def get_former_account_tombstone(user: str, platform: str, handle: str) -> tombstones.Name:
    """A replaced handle may be someone else's, so it is barred only under the erased user's name."""
    return ("former account", user, platform, handle)


def _list_tombstones(details: Details, platform: str) -> list[tombstones.Name]:
    if not (handle := details.get(platform)):
        return []
    former_account = get_former_account_tombstone(details.get("user", ""), platform, handle)
    return [tombstones.of_account(platform, handle), former_account]


@contextmanager
def open_registrar(database: Database, people: Iterable[Details], zone: ZoneInfo, actor: Actor) -> Iterator[Registrar]:
    with database.write() as connection:
        registrar = Registrar(connection, database, people, zone, actor)
        yield registrar
        registrar.write_audit()


def add(database: Database, details: Details, zone: ZoneInfo, actor: Actor) -> Outcome:
    with open_registrar(database, [details], zone, actor) as registrar:
        before = users.enrolments(registrar.connection, [details["user"]]).get(details["user"])
        person = merge_details(details, before, actor.at)
        if before and person != before:
            raise InputError(f"{person.user!r} is enrolled already, with other details. Use `monitor users edit`")
        return registrar.save(person, before)


def edit(database: Database, details: Details, zone: ZoneInfo, actor: Actor) -> Outcome:
    with open_registrar(database, [details], zone, actor) as registrar:
        users.locked_id(registrar.connection, details["user"])
        before = users.enrolment(registrar.connection, details["user"])
        return registrar.save(merge_details(details, before, actor.at), before)
