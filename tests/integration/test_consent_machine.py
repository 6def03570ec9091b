"""Consent covers exactly its own days, and nothing old undoes something newer, under any commands and any clock."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from monitor import roster_import
from monitor.errors import InputError
from monitor.rights import erasure, halting
from monitor.sources.roster import RosterRow
from monitor.store import clock_guard, dialects, tables, users

DAY = timedelta(days=1)
FIRST_DAY = date(2026, 3, 1)  # daylight saving starts in Los Angeles on the 8th
ALL_DAYS = [FIRST_DAY + index * DAY for index in range(-8, 120)]
ZONES = [ZoneInfo(name) for name in ("UTC", "Asia/Shanghai", "America/Los_Angeles")]
day_counts = st.integers(0, 5)
case_workers = st.sampled_from(["lin", "morgan", "sam"])
is_enrolled = precondition(lambda machine: not machine.is_erased)
has_correct_clock = precondition(lambda machine: not machine.is_erased and not machine.clock_error)


class ConsentMachine(RuleBasedStateMachine):
    """The model is a set of local days. Each command runs at local noon, at least a day after the last."""

    def __init__(self, clinic, user):
        super().__init__()
        self.clinic, self.user, self.today, self.clock_error = clinic, user, FIRST_DAY, timedelta()
        self.earlier_days, self.pauses, self.halted, self.rosters, self.is_erased = set(), [], None, [], False

    def get_time(self, day, at=time(12)):
        return datetime.combine(day, at, self.zone).astimezone(UTC)

    def advance(self, days=1):
        self.today += days * DAY
        self.clinic.now = self.get_time(self.today) + self.clock_error
        with self.clinic.database.write() as connection:
            clock_guard.record_run(connection, self.clinic.now)

    def get_latest_days(self):
        return {day for day in ALL_DAYS if self.first_day <= day <= (self.last_day or date.max)}

    def is_covered(self, instant):
        is_paused = any(start <= instant and (end is None or instant < end) for start, end in self.pauses)
        return instant.astimezone(self.zone).date() in self.earlier_days | self.get_latest_days() and not is_paused

    def import_roster(self, details):
        rows = [RosterRow("row 2", details)]
        return roster_import.import_roster(
            self.clinic.database, rows, self.clinic.settings.timezone, self.clinic.actor()
        )

    def save_roster(self):
        """Keep a roster of the present state, to import once it is outdated."""
        details = {"user": self.user, "reddit": self.user, "consent_ref": "form", "timezone": self.zone.key}
        details |= {"consent_date": self.consent_date, "consent_from": self.first_day, "case_worker": self.case_worker}
        self.rosters.append(details | ({"consent_until": self.last_day} if self.last_day else {}))

    def edit(self, **details):
        self.clinic.edit(self.user, **details)
        self.save_roster()

    def set_state(self, state, since=None):
        halting.set_state(self.clinic.database, self.clinic.settings, self.user, state, self.clinic.actor(), since)

    @initialize(zone=st.sampled_from(ZONES), days_back=day_counts, duration=st.none() | day_counts)
    def enrol(self, zone, days_back, duration):
        self.zone, self.case_worker = zone, "lin"
        self.clinic.now = self.get_time(self.today)
        with self.clinic.database.write() as connection:
            clock_guard.confirm_clock(connection, self.clinic.actor())
        self.consent_date, self.first_day = self.today, self.today - days_back * DAY
        self.last_day = None if duration is None else self.today + duration * DAY
        self.save_roster()
        assert self.import_roster(self.rosters[0]).counts == {"enrolled": 1}

    @rule(days=st.integers(1, 5), error_days=st.sampled_from([0, 0, 0, 400, -400]))
    def move_clock(self, days, error_days):
        """While the clock is wrong, true time stands still, since nothing could measure it."""
        self.clock_error = timedelta(days=error_days)
        self.advance(0 if error_days else days)

    @rule(zone=st.sampled_from(ZONES))
    def change_service_zone(self, zone):
        self.clinic.settings = self.clinic.settings.model_copy(update={"timezone": zone})

    @has_correct_clock
    @rule(days_back=st.none() | day_counts, duration=st.none() | day_counts, by_roster=st.booleans())
    def renew(self, days_back, duration, by_roster):
        self.advance()
        first_day = self.today - (days_back or 0) * DAY
        is_in_force = self.halted != "withdrawn" and self.today in self.get_latest_days()
        days = {day for day in self.get_latest_days() if day < (first_day if is_in_force else self.today)}
        if self.halted == "withdrawn":
            self.pauses[-1][1], self.halted = self.get_time(self.today, time.min), None
        self.earlier_days |= days
        self.consent_date, self.first_day = self.today, first_day
        self.last_day = None if duration is None else self.today + duration * DAY
        self.save_roster()
        details = dict(self.rosters[-1])
        if days_back is None:
            del details["consent_from"]
        if by_roster:
            assert self.import_roster(details).counts == {"updated": 1}
        else:
            self.clinic.edit(**{"consent_until": None} | details)

    @has_correct_clock
    @rule(days_back=day_counts)
    def edit_first_day(self, days_back):
        self.first_day = min(self.today - days_back * DAY, self.last_day or date.max)
        self.edit(consent_from=self.first_day)

    @has_correct_clock
    @rule(offset=st.none() | st.integers(-3, 3))
    def edit_last_day(self, offset):
        self.last_day = None if offset is None else max(self.today + offset * DAY, self.first_day)
        self.edit(consent_until=self.last_day)

    @has_correct_clock
    @rule(name=case_workers)
    def edit_case_worker(self, name):
        self.case_worker = name
        self.edit(case_worker=name)

    @is_enrolled
    @rule(state=st.sampled_from(["paused", "withdrawn", None]), is_backdated=st.booleans())
    def halt_or_resume(self, state, is_backdated):
        self.advance(0 if self.clock_error else 1)
        since = self.clinic.ago(hours=9) if is_backdated and not self.clock_error else None
        if state != self.halted and (self.halted == "withdrawn" or (not state and self.clock_error)):
            with pytest.raises(InputError, match=r"has withdrawn|confirm-clock"):
                self.set_state(state, since)
            return
        self.set_state(state, since)
        if state != self.halted:
            at = since or self.get_time(self.today)
            if self.halted:
                self.pauses[-1][1] = at
            if state:
                self.pauses.append([at, None])
            self.halted = state

    @rule(data=st.data())
    def import_old_roster(self, data):
        assert not self.import_roster(data.draw(st.sampled_from(self.rosters))).counts["enrolled"]

    @has_correct_clock
    @rule(hours_back=st.integers(1, 240))
    def ingest(self, hours_back):
        post = self.clinic.post("s=0.9", self.user, days=hours_back / 24)
        is_expected = not self.halted and self.is_covered(post.created_at)
        assert self.clinic.ingest(post).stored["new"] == is_expected
        self.clinic.score()
        assert self.clinic.user(self.user).posts_scored >= is_expected

    @precondition(lambda machine: not machine.is_erased and len(machine.rosters) > 3)
    @rule()
    def erase(self):
        erasure.erase(self.clinic.database, self.clinic.settings, self.clinic.clock, self.user, self.clinic.actor())
        self.is_erased = True

    @is_enrolled
    @invariant()
    def check_coverage(self):
        """In Python and in SQL, at the first and the last hour of each day."""
        days = [day for day in ALL_DAYS if day <= self.today + 7 * DAY]
        instants = [self.get_time(day, at) for day in days for at in (time(0), time(23))]
        expected = list(map(self.is_covered, instants))
        overview = self.clinic.user(self.user)
        with self.clinic.database.write() as connection:
            consent = users.lock_consents(connection, [overview.id])[overview.id]
            assert list(map(consent.covers, instants)) == expected
            times = dialects.pairs(connection, tables.users.c.id, tables.users.c.ends_at, dict(enumerate(instants)))
            query = select(users.covers(times.c.value)).join_from(times, tables.users, tables.users.c.id == overview.id)
            assert connection.scalars(query.order_by(times.c.key)).all() == expected
        state = self.halted or ("ended" if self.last_day and self.last_day < self.today else "active")
        assert (overview.consent, overview.case_worker) == (state, self.case_worker)


def test_consent_covers_exactly_its_own_days(clinic):
    serial = count()
    options = hypothesis_settings(max_examples=12, stateful_step_count=20)
    run_state_machine_as_test(lambda: ConsentMachine(clinic, f"user_{next(serial)}"), settings=options)
