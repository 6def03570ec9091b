"""Applies a roster's rows. An outdated roster undoes nothing that was recorded after it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import batched
from zoneinfo import ZoneInfo

from monitor import enrolment
from monitor.consent import Enrolment
from monitor.enrolment import Details, Registrar
from monitor.errors import InputError
from monitor.sources.post import PLATFORMS
from monitor.sources.roster import RosterRow
from monitor.store import superseded, users
from monitor.store.audit import Actor
from monitor.store.database import Database

CHUNK_SIZE = 500


@dataclass
class RosterReport:
    counts: Counter[str] = field(default_factory=Counter)  # by outcome; they add up to the number of rows
    messages: list[str] = field(default_factory=list)


def _find_outdated_fields(details: Details, before: Enrolment, history: superseded.History) -> list[str]:
    """Return the fields in which `details` would restore a superseded value, or widen a narrowed consent."""
    outdated = [
        name
        for name, value in details.items()
        if value != getattr(before, name) and str(value).casefold() in map(str.casefold, history[name])
    ]
    if "consent_date" not in outdated and enrolment.is_renewal(details["consent_date"], before):
        return [name for name in outdated if name not in (*enrolment.CONSENT_FIELDS, *PLATFORMS)]
    was_narrowed = any(date.fromisoformat(day) < before.consent_from for day in history["consent_from"])
    if was_narrowed and "consent_from" not in outdated and details.get("consent_from", date.max) < before.consent_from:
        outdated.append("consent_from")
    return outdated


def _merge_update(details: Details, before: Enrolment, now: datetime) -> Enrolment:
    """Only a later consent_date extends a consent's end."""
    if enrolment.is_renewal(details.get("consent_date"), before):
        return enrolment.merge_details({"consent_until": None, **details}, before, now)
    if details.get("consent_date", before.consent_date) < before.consent_date:
        raise InputError(f"a later consent, of {before.consent_date}, is on record. Update the row")
    if before.consent_until and details.get("consent_until", date.min) > before.consent_until:
        raise InputError(f"this consent ends on {before.consent_until}. Record a new one, or use `monitor users edit`")
    return enrolment.merge_details(details, before, now)


class _ChunkImport:
    def __init__(self, registrar: Registrar, rows: Sequence[RosterRow], report: RosterReport) -> None:
        self.registrar, self.report = registrar, report
        self.enrolled = users.enrolments(registrar.connection, [row.user for row in rows], locked=True)
        self.histories = superseded.get_histories(registrar.connection, self.enrolled.keys())

    def _check_decline(self, row: RosterRow) -> None:
        handles = {platform: row.details[platform] for platform in PLATFORMS if platform in row.details}
        if user := users.find_consenting_user(self.registrar.connection, row.user, handles):
            raise InputError(
                f"it declines consent, but {user!r} is enrolled. If that is their latest answer, "
                "run `monitor users withdraw`; otherwise remove the row"
            )

    def apply_row(self, row: RosterRow, first_row: RosterRow) -> str:
        """Return the outcome. `first_row` is the roster's first row for the same user."""
        if row.problem:
            raise InputError(row.problem)
        if row.kind == "declined":
            self._check_decline(row)
        if row.kind != "consent":
            return row.kind
        if (first_row.kind, first_row.details) != (row.kind, row.details):
            raise InputError(f"{first_row.location} has the same user with other details. Merge the rows")
        before, now = self.enrolled.get(row.user), self.registrar.actor.at
        outdated = []
        if before and "consent_date" in row.details:
            outdated = _find_outdated_fields(row.details, before, self.histories[row.user])
            details = {name: value for name, value in row.details.items() if name not in outdated}
            person = _merge_update(details, before, now)
        else:
            person = enrolment.merge_details(row.details, None, now)
        outcome = self.registrar.save(person, before, from_roster=True)
        self.enrolled[row.user] = person
        if outdated:
            self.report.messages.append(
                f"{row.location}: {', '.join(outdated)} was changed since, and keeps the newer value. "
                "Update the row, or use `monitor users edit` to change it back."
            )
        return outcome


def import_roster(database: Database, rows: Iterable[RosterRow], zone: ZoneInfo, actor: Actor) -> RosterReport:
    """Enrol or update the user of each valid row, regardless of the other rows."""
    report = RosterReport()
    first_rows: dict[str, RosterRow] = {}
    for chunk in batched(rows, CHUNK_SIZE, strict=False):
        with enrolment.open_registrar(database, [row.details for row in chunk], zone, actor) as registrar:
            chunk_import = _ChunkImport(registrar, chunk, report)
            for row in chunk:
                try:
                    outcome = chunk_import.apply_row(row, first_rows.setdefault(row.user, row) if row.user else row)
                except enrolment.ErasedError as error:
                    outcome = "skipped"
                    report.messages.append(f"{row.location}: {error}. Remove the row.")
                except InputError as error:
                    outcome = "refused"
                    report.messages.append(f"{row.location}: {error}.")
                report.counts[outcome] += 1
    return report
