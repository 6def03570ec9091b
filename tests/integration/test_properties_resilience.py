"""A state machine over the commands, the key and a clock that jumps both ways."""

from contextlib import closing, suppress
from datetime import timedelta
from itertools import count

import pytest
from heartbeats import take_ping_count
from hypothesis import Phase
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from servers import new_database
from support import START, Clinic

from monitor import logs
from monitor.clock import last_due
from monitor.errors import InputError, SecretKeyError
from monitor.reports import archive
from monitor.rights import erasure
from monitor.settings import Settings
from monitor.store import clock_guard, rekeying, tables, vault
from monitor.store.database import Database

CLOCK_ERRORS = [timedelta(hours=sign * hours) for hours in (365 * 24, 8, 50) for sign in (1, -1)]


class Service(RuleBasedStateMachine):
    """`real_time` is the truth. The service sees it plus `clock_error`."""

    def __init__(self, settings, hooks):
        super().__init__()
        self.clinic, self.hooks = Clinic(Database(settings), settings), hooks
        self.real_time, self.clock_error = START, timedelta()
        self.key_path, self.moved_key_path = settings.home / vault.FILE, settings.home / "moved.key"
        self.texts, self.users_at_risk, self.report_days, self.user_numbers = set(), set(), set(), count()
        self.clinic.hire("sam", f"{hooks.url}/sam", on_call=True)
        self.clinic.enrol("erased")
        erasure.erase(self.clinic.database, settings, self.clinic.clock, "erased", self.clinic.actor())
        self.run_once()

    def has_key(self):
        return self.key_path.exists()

    def advance_time(self, duration):
        self.real_time += duration
        self.clinic.now = self.real_time + self.clock_error

    @rule(duration=st.sampled_from([timedelta(minutes=20), timedelta(days=1)]))
    def wait_and_run(self, duration):
        self.advance_time(duration)
        self.run_once()

    @rule(clock_error=st.sampled_from([*CLOCK_ERRORS, timedelta()]), runs=st.booleans())
    def set_clock(self, clock_error, runs):
        self.clock_error = clock_error
        self.advance_time(timedelta())
        if runs:
            self.run_once()

    @precondition(lambda self: not self.clock_error)
    @rule()
    def confirm_clock(self):
        with self.clinic.database.write() as connection:
            clock_guard.confirm_clock(connection, self.clinic.actor())

    @precondition(has_key)
    @rule(is_at_risk=st.booleans())
    def ingest_post(self, is_at_risk):
        """A clock that is behind may refuse a new post as future-dated, which the import reports."""
        user = f"user{next(self.user_numbers)}"
        text = f"s={0.95 if is_at_risk else 0.1} {user}"
        with suppress(InputError):
            self.clinic.enrol(user)
        post = self.clinic.post(text, user, days=(self.clock_error + timedelta(minutes=1)) / timedelta(days=1))
        if self.clinic.ingest(post).stored:
            self.texts.add(text)
            self.users_at_risk |= {user} if is_at_risk else set()
        else:
            assert self.clock_error < timedelta()

    @rule()
    def rotate_key(self):
        if self.has_key():
            rekeying.rotate_key(self.clinic.database, self.clinic.actor())
        else:
            with pytest.raises(SecretKeyError):
                rekeying.rotate_key(self.clinic.database, self.clinic.actor())

    @rule()
    def lose_or_find_key(self):
        paths = [self.key_path, self.moved_key_path]
        source, target = paths if self.has_key() else reversed(paths)
        source.rename(target)

    def run_once(self):
        """Return the delivered messages about alerts, and whether the heartbeat URL was called."""
        daemon = self.clinic.daemon()
        daemon.collect_once()
        daemon.once()
        daemon.wrap_up()
        has_pinged = take_ping_count(self.hooks) > 0
        if self.has_key():
            assert not daemon.runner.errors
        else:
            assert not has_pinged
        if not self.clock_error:
            night = last_due(self.clinic.settings.report_time, self.clinic.settings.timezone, self.real_time)
            self.report_days.add(night)
        return self.hooks.take("alerts"), has_pinged

    @invariant()
    def check_nothing_is_destroyed(self):
        assert set(self.clinic.texts()) == self.texts
        assert self.report_days <= set(archive.days(self.clinic.settings))

    def check_recovery(self):
        """With the clock and the key put right, every alert is open and goes on escalating."""
        if not self.has_key():
            self.lose_or_find_key()
        self.set_clock(timedelta(), runs=True)
        self.advance_time(timedelta(days=1))
        messages, has_pinged = self.run_once()
        alerts = self.clinic.alerts()
        assert sorted(alert.user for alert in alerts) == sorted(self.users_at_risk)
        assert {alert.id for alert in alerts if alert.priority == "urgent"} == {alert.id for alert in alerts}
        assert {alert_id for *_, entries in messages for alert_id, _ in entries} == {alert.id for alert in alerts}
        assert has_pinged
        assert not [row for row in self.clinic.rows(tables.outbox) if row.due_at]
        self.check_nothing_is_destroyed()
        with pytest.raises(InputError, match="was erased"):
            self.clinic.enrol("erased")

    def teardown(self):
        with closing(self.clinic.database):
            self.check_recovery()


def test_no_clock_or_key_silences_the_service_or_destroys_data(request, settings, hooks, spelled_out_scores, tmp_path):
    logs.configure("error")
    home_numbers = count()

    def create_service():
        database_url = settings.database_url and new_database(request.getfixturevalue("postgres"))
        home = tmp_path / f"home{next(home_numbers)}"
        return Service(Settings(home=home, database_url=database_url, heartbeat_url=f"{hooks.url}/ping"), hooks)

    limits = hypothesis_settings(max_examples=5, stateful_step_count=16, phases=[Phase.generate])
    run_state_machine_as_test(create_service, settings=limits)
