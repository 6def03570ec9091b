"""What is recorded when a person is enrolled, and which instants their consent covers."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from monitor.clock import local

NO_END = datetime(9999, 1, 1, tzinfo=UTC)

Halt = Literal["paused", "withdrawn"]
Exclusion = Literal["before_consent", "after_consent", "during_pause", "paused", "withdrawn"]


@dataclass(frozen=True, slots=True)
class Period:
    """The half-open interval [starts_at, ends_at)."""

    starts_at: datetime
    ends_at: datetime


@dataclass(frozen=True, slots=True)
class Consent:
    """A user's consent periods and pauses. `store.users.covers` is the SQL form of `covers`."""

    periods: tuple[Period, ...]
    pauses: tuple[Period, ...] = ()
    halted: Halt | None = None

    def covers(self, written_at: datetime) -> bool:
        """Whether `written_at` is in a consent period and in no pause, regardless of `halted`."""
        return _contains(self.periods, written_at) and not _contains(self.pauses, written_at)

    def get_exclusion(self, written_at: datetime) -> Exclusion | None:
        """Return why text written at `written_at` must not be stored now, or None if it may be.

        "paused" means that it is covered, and can be stored once the user resumes.
        """
        if self.halted == "withdrawn" or self.covers(written_at):
            return self.halted
        if _contains(self.periods, written_at):
            return "during_pause"
        return "after_consent" if any(period.ends_at <= written_at for period in self.periods) else "before_consent"


def _contains(periods: tuple[Period, ...], instant: datetime) -> bool:
    for period in periods:  # noqa: SIM110 - runs for each imported post, and any() with a generator is slower
        if period.starts_at <= instant < period.ends_at:
            return True
    return False


@dataclass(frozen=True, slots=True)
class Enrolment:
    """A user's details and their latest consent."""

    user: str
    consent_date: date
    consent_ref: str
    consent_from: date  # the first covered day
    consent_until: date | None = None  # the last covered day
    reddit: str | None = None
    weibo: str | None = None
    cohort: str | None = None
    case_worker: str | None = None
    timezone: str | None = None  # the IANA zone of those days; None for the service's

    def get_zone(self, service_zone: ZoneInfo) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else service_zone

    def get_period(self, service_zone: ZoneInfo) -> Period:
        zone, ends_at = self.get_zone(service_zone), NO_END
        if self.consent_until and self.consent_until < NO_END.date():
            ends_at = local(self.consent_until + timedelta(days=1), zone)
        return Period(local(self.consent_from, zone), ends_at)
