"""Every unresolved alert has an assignee who can open it and has been told."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from support import START, lines

from monitor import staffing
from monitor.alerts import casework
from monitor.errors import InputError
from monitor.notify import assignment, digest, escalation
from monitor.notify import rota as rotas
from monitor.store import alert_search, assignments, outbox, post_notices, tables
from monitor.store.alert_search import Search


def list_visible_alerts(clinic, name):
    with clinic.database.read() as connection:
        rota = rotas.load(connection, clinic.now)
        search = Search(reach=rotas.reach(connection, rota, rota.require(name)))
        return [alert.id for alert in alert_search.find(connection, search, bare=True)]


def open_acknowledged_alert(clinic, hooks, name):
    clinic.ingest("s=0.9")
    clinic.tick()
    clinic.act(1, "acknowledged", name)
    hooks.take()


def test_a_removed_members_acknowledged_alert_passes_on_at_once(ward, hooks, cli):
    ward.edit(case_worker=None)
    cli("staff", "edit", "lin", "--on-call")
    open_acknowledged_alert(ward, hooks, "sam")
    cli("staff", "remove", "sam")
    assert list_visible_alerts(ward, "lin") == [1]
    assert [(alert.state, alert.holder) for alert in ward.tick()] == [("open", "lin")]
    assert hooks.take() == [("lin", "alerts", [(1, "new")])]


@pytest.mark.parametrize(("case_worker", "owner"), [(None, "sam"), ("morgan", "morgan")])
def test_cover_starts_and_ends_with_a_hand_over_told_to_both(ward, hooks, cli, case_worker, owner):
    ward.edit(case_worker=case_worker)
    open_acknowledged_alert(ward, hooks, owner)
    cli("staff", "edit", owner, "--away-until", "2026-06-01 18:30", "--cover", "lin")
    ward.tick()
    assert hooks.take() == [("lin", "alerts", [(1, "assigned")]), (owner, "alerts", [(1, "handed over")])]
    ward.act(1, "acknowledged", "lin")
    assert ward.tick(hours=6, minutes=29)[0].holder == "lin"
    ward.wait(minutes=1)
    assert list_visible_alerts(ward, "lin") == [1]
    (alert,) = ward.tick()
    assert (alert.state, alert.holder, alert.steps[-1].action) == ("open", owner, "handed over")
    assert hooks.take() == [("lin", "alerts", [(1, "handed over")]), (owner, "alerts", [(1, "assigned")])]
    ward.act(1, "acknowledged", owner)
    for minutes, expected in ((59, [1]), (1, [])):
        ward.tick(minutes=minutes)
        assert (list_visible_alerts(ward, "lin"), list_visible_alerts(ward, owner)) == (expected, [1])


def test_a_stand_in_who_is_also_on_call_hands_back(ward, hooks, cli):
    cli("staff", "edit", "morgan", "--away-until", "2026-06-01", "--cover", "sam")
    open_acknowledged_alert(ward, hooks, "sam")
    ward.tick(hours=12)
    assert hooks.take() == [("morgan", "alerts", [(1, "assigned")]), ("sam", "alerts", [(1, "handed over")])]


def test_a_routine_alert_is_handed_over_in_the_digest(ward, hooks, cli):
    ward.ingest(*["d=0.9"] * 5)
    ward.tick()
    ward.act(1, "acknowledged")
    cli("staff", "edit", "morgan", "--away-until", "2026-06-09", "--cover", "lin")
    ward.tick()
    assert hooks.take() == []
    ward.tick(days=1)
    assert hooks.take() == [("lin", "digest", [(1, "assigned")]), ("morgan", "digest", [(1, "handed over")])]


def test_new_evidence_reaches_the_backup_who_acknowledged(ward, hooks, cli):
    cli("staff", "edit", "morgan", "--backup", "lin")
    open_acknowledged_alert(ward, hooks, "lin")
    ward.ingest("s=0.8")
    assert ward.tick()[0].holder == "lin"
    assert hooks.take() == [("lin", "alerts", [(1, "new")]), ("morgan", "alerts", [(1, "new")])]
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")])]


def test_a_delayed_message_omits_alerts_that_were_acknowledged_meanwhile(ward, hooks):
    hooks.down.add("sam")
    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    ward.tick()
    ward.tick(minutes=15)
    ward.act(1, "acknowledged")
    ward.tick(minutes=15)
    ward.act(2, "referred", "lin")
    hooks.take()
    hooks.down.clear()
    ward.tick(minutes=5)
    assert hooks.take() == []
    assert not any(row.due_at for row in ward.rows(tables.outbox))


def test_a_failed_check_goes_past_dead_channels(ward, hooks, cli):
    cli("staff", "edit", "lin", "--operator")
    hooks.down |= {"lin", "sam"}
    for _ in range(4):
        ward.daemon().watch()
        ward.tick(minutes=5)
    assert hooks.take() == [("morgan", "trouble", [])]


def test_due_times_from_a_clock_a_year_ahead_count_as_due(ward, hooks):
    ward.ingest("s=0.9", *[ward.post("d=0.9", "elm") for _ in range(5)])
    ward.tick()
    hooks.down.add("sam")
    ward.wait(days=365)
    for job in ("assess", "deliver"):
        getattr(ward.daemon(), job)()
    digest.send_if_due(ward.database, ward.settings, ward.now)
    ward.daemon().deliver()
    hooks.take()
    hooks.down.clear()
    ward.now = START + timedelta(hours=1)
    ward.tick()
    messages = hooks.take()
    assert ("sam", "alerts", [(1, "escalated")]) in messages
    assert ("lin", "digest", [(2, "waiting")]) in messages
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")])]


def test_one_alerts_failure_stops_no_other(ward, hooks, monkeypatch):
    save = assignments.save

    def fail_for_first_alert(connection, alert_id, resolved):
        if alert_id == 1:
            connection.exec_driver_sql("SELECT no_such_column")
        save(connection, alert_id, resolved)

    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    with monkeypatch.context() as patch:
        patch.setattr(assignments, "save", fail_for_first_alert)
        ward.tick()
    assert hooks.take() == [("lin", "alerts", [(2, "new")])]
    ward.tick()
    assert hooks.take() == [("morgan", "alerts", [(1, "new")])]


def test_one_messages_failure_stops_no_other(ward, hooks, cli):
    with ward.database.write() as connection:
        connection.execute(tables.staff.update().where(tables.staff.c.name == "morgan"), {"channels": "corrupt"})
    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    ward.tick()
    assert hooks.take() == [("lin", "alerts", [(2, "new")])]
    assert "to morgan failing" in cli("status", code=1).stdout


def test_unscored_posts_are_counted_to_the_case_worker_once(ward, hooks):
    with ward.database.write() as connection:
        for _ in range(2):
            post_notices.add(connection, 1, "erased", 1, ward.now)
    for _ in range(2):
        ward.tick()
    ((name, _, body),) = hooks.requests
    assert (name, json.loads(body)["unscored"], b"ash" in body) == ("morgan", 2, False)


def add_post_notice(clinic):
    with clinic.database.write() as connection:
        post_notices.add(connection, 1, "erased", 2, clinic.now)


def test_a_notice_of_unscored_posts_escalates_until_it_is_acknowledged(ward, hooks, cli):
    def list_notices(*filters):
        rows = lines(cli("alerts", "list", "--notices", *filters, "--format", "jsonl").stdout)
        return [(row["alert"], row["user"], row["post_count"]) for row in rows]

    add_post_notice(ward)
    for hours, kind, expected in (
        (0, "alerts", ["morgan"]),
        (3.9, "alerts", []),
        (0.1, "alerts", ["morgan", "sam"]),
        (24, "digest", ["morgan", "sam"]),
    ):
        ward.tick(hours=hours)
        messages = [(name, json.loads(body)) for name, _, body in hooks.requests]
        assert sorted(name for name, body in messages if (body["kind"], body.get("unscored")) == (kind, 2)) == expected
        hooks.take()
    assert (list_notices(), list_notices("--case-worker", "lin")) == ([(None, "ash", 2)], [])
    for name, is_listed in (("morgan", True), ("sam", True), ("lin", False)):
        assert ("could be scored: 2" in cli("report", "--case-worker", name).stdout) == is_listed
    for arguments in ([], [1, "--user", "ash"], ["--user", "ash", "--note", "called"]):
        cli("alerts", "ack", *arguments, code=2)
    assert "no notice" in cli("alerts", "ack", "--user", "elm", code=1).stderr
    assert "2 unscored posts" in cli("alerts", "ack", "--user", "ash", "--as", "sam").stdout
    ward.tick(days=1)
    assert (list_notices(), any(b"unscored" in body for _, _, body in hooks.requests)) == ([], False)


def test_a_delayed_message_omits_unscored_posts_that_were_acknowledged_meanwhile(ward, hooks, cli):
    hooks.down.add("morgan")
    add_post_notice(ward)
    ward.tick()
    cli("alerts", "ack", "--user", "ash")
    hooks.down.clear()
    ward.tick(minutes=5)
    assert hooks.take() == []


@pytest.mark.parametrize("recovery", ["delivery", "test", "replacement"])
def test_a_channels_failure_outlasts_its_obsolete_message(ward, hooks, cli, recovery):
    def list_failures():
        with ward.database.read() as connection:
            return outbox.list_past_failures(connection)

    hooks.down.add("morgan")
    ward.ingest("s=0.9")
    ward.tick()
    ward.act(1, "referred")
    ward.tick(minutes=5)
    cli("staff", "test", "morgan", code=1)
    assert list_failures() == ["morgan"]
    assert "failed when last tried: morgan" in cli("status", code=1).stdout
    hooks.down.clear()
    if recovery == "delivery":
        ward.ingest("s=0.8")
        ward.tick()
    elif recovery == "test":
        cli("staff", "test", "morgan")
    else:
        cli("staff", "edit", "morgan", "--webhook", f"{hooks.url}/phone")
    assert list_failures() == []


def test_the_audit_names_each_changed_field_of_a_member_but_no_channel(ward, hooks, cli):
    options = ("--on-call", "--backup", "sam", "--move-to", "lin", "--webhook", f"{hooks.url}/phone")
    cli("staff", "edit", "morgan", *options)
    assert [row.detail for row in ward.rows(tables.audit)[-2:]] == [
        "case_worker: morgan → lin",
        "morgan; on_call: False → True; backup: (none) → sam; channels",
    ]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2026-06-05 08:00", "2026-06-05T00:00:00Z"),
        ("2026-06-05 8am", "2026-06-05T00:00:00Z"),
        ("2026-06-05T08:30+02:00", "2026-06-05T06:30:00Z"),
        ("2026-06-05", "2026-06-05"),
    ],
)
def test_away_until_keeps_the_time(cli, configure, monkeypatch, typed, expected):
    monkeypatch.setattr("monitor.clock.now", lambda: datetime(2026, 6, 1, tzinfo=UTC))
    configure(timezone="Asia/Shanghai")
    cli("staff", "add", "lin")
    cli("staff", "add", "morgan", "--away-until", typed, "--cover", "lin")
    assert lines(cli("staff", "list", "--format", "jsonl").stdout)[1]["away_until"] == expected


NAMES = st.sampled_from(["sam", "morgan", "lin", "kit"])
USERS = st.sampled_from(["ash", "elm"])


def test_any_sequence_of_commands_leaves_an_assignee_who_can_open_the_alert_and_was_told(ward, hooks):
    ward.hire("kit", f"{hooks.url}/kit", on_call=True)
    snapshot = {table: [row._asdict() for row in ward.rows(table)] for table in tables.metadata.sorted_tables}
    post_numbers = count()

    class CaseWork(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            ward.now = START
            with ward.database.write() as connection:
                for table in reversed(snapshot):
                    connection.execute(table.delete())
                for table, rows in snapshot.items():
                    if rows:
                        connection.execute(table.insert(), rows)
            hooks.take()
            self.informed = set()  # (name, alert id), since the alert's last evidence
            self.versions = {}

        def edit_staff(self, name, **details):
            with suppress(InputError):
                staffing.save(ward.database, ward.settings, name, staffing.Details(**details), ward.actor(), new=False)

        @initialize()
        def open_alerts(self):
            for user in ("ash", "elm"):
                self.add_evidence(user, "s=0.9")

        @rule(user=USERS, text=st.sampled_from(["s=0.9", "h=0.9"]))
        def add_evidence(self, user, text):
            ward.ingest(ward.post(f"{text} {next(post_numbers)}", user))

        @rule(name=NAMES, cover=NAMES, hours=st.sampled_from([1, 30]))
        def start_absence(self, name, cover, hours):
            self.edit_staff(name, cover=cover, away_until=ward.now + timedelta(hours=hours))

        @rule(name=NAMES, other=NAMES, change=st.sampled_from(["backup", "move_to"]))
        def name_colleague(self, name, other, change):
            self.edit_staff(name, **{change: other})

        @rule(
            name=NAMES,
            details=st.sampled_from([{"away_until": ""}, {"on_call": True}, {"on_call": False}, {"webhooks": []}]),
        )
        def change_availability(self, name, details):
            self.edit_staff(name, **details)

        @rule(name=NAMES, move_to=NAMES)
        def remove_staff(self, name, move_to):
            with suppress(InputError):
                staffing.remove(ward.database, ward.settings, name, move_to, ward.actor())

        @rule(user=USERS, case_worker=st.none() | NAMES)
        def reassign_user(self, user, case_worker):
            ward.edit(user, case_worker=case_worker)

        @rule(name=NAMES, index=st.integers(0, 3), action=st.sampled_from(["acknowledged"] * 4 + ["referred"]))
        def act_on_alert(self, name, index, action):
            alerts = ward.alerts()
            if alerts and name in {row.name for row in ward.rows(tables.staff)}:
                with suppress(casework.Overtaken):
                    ward.act(alert_id := alerts[index % len(alerts)].id, action, name)
                    self.informed.add((name, alert_id))

        @rule(hours=st.sampled_from([0.25, 2, 31, 24 * 30, -2, -24 * 30]))
        def step_clock(self, hours):
            ward.wait(hours=hours)

        @invariant()
        def check_assignees(self):
            ward.run()
            escalation.escalate(ward.database, ward.settings, ward.now)
            ward.daemon().deliver()
            alerts = [alert for alert in ward.alerts() if alert.state != "resolved" and alert.priority != "routine"]
            for alert in alerts:
                if self.versions.get(alert.id) != alert.version:
                    self.informed = {pair for pair in self.informed if pair[1] != alert.id}
                self.versions[alert.id] = alert.version
            for name, _, entries in hooks.take("alerts"):
                for alert_id, reason in entries:
                    if reason == assignment.HANDED_OVER:
                        self.informed.discard((name, alert_id))
                    else:
                        self.informed.add((name, alert_id))
                        assert alert_id in list_visible_alerts(ward, name)
            with ward.database.read() as connection:
                rota = rotas.load(connection, ward.now)
            has_present_contact = not all(map(rota.is_away, rota.on_call()))
            for alert in alerts:
                assert (alert.holder, alert.id) in self.informed
                assert alert.id in list_visible_alerts(ward, alert.holder)
                assert not (has_present_contact and rota.is_away(rota.require(alert.holder)))
            for duty in ward.rows(tables.duties):
                assert duty.priority == "routine" or ward.now < duty.escalate_at <= ward.now + timedelta(hours=4.1)

    options = hypothesis_settings(max_examples=6, stateful_step_count=14, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(CaseWork, settings=options)
