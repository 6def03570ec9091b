"""Consent periods, outdated rosters, backdated pauses and a wrong clock, through the commands."""

import json
from datetime import UTC, date, datetime

import pytest
from support import lines

from monitor.sources.post import Post
from monitor.store import clock_guard, tables

HEADER = "user,reddit,consent_date,consent_ref,consent_from,consent_until,case_worker,timezone\n"


@pytest.fixture
def import_row(ward, cli, tmp_path):
    def run(row, code=0):
        (path := tmp_path / "people.csv").write_text(f"{HEADER}{row}\n")
        return cli("users", "import", path, code=code)

    return run


def filter_stored(ward, user, *times):
    """Ingest a post for each ISO time in `times`, and return those that were stored."""
    posts = [Post("reddit", f"t1_{next(ward.serial)}", user, datetime.fromisoformat(at), f"s=0.9 {at}") for at in times]
    return [at for at, post in zip(times, posts, strict=True) if ward.ingest(post).stored["new"]]


def show_user(cli, user):
    return lines(cli("users", "show", user, "--format", "jsonl").stdout)[0]


def test_the_days_between_two_consents_are_not_covered(ward, cli, import_row):
    import_row("oak,oak,2026-01-01,first,,2026-02-28,,")
    import_row("oak,oak,2026-05-01,second,,,,")
    times = ["2026-02-28T23:59Z", "2026-03-01T00:00Z", "2026-04-30T23:59Z", "2026-05-01T00:00Z"]
    assert filter_stored(ward, "oak", *times) == [times[0], times[3]]
    ward.score()
    shown = show_user(cli, "oak")
    assert shown["posts_scored"] == 2
    assert [(period["consent_ref"], period["ends_utc"]) for period in shown["periods"]] == [
        ("first", "2026-03-01T00:00:00Z"),
        ("second", None),
    ]


def test_a_renewal_covers_its_own_days_however_late_it_is_recorded(ward, cli, import_row):
    cli("users", "withdraw", "ash", "--since", "2026-05-10")
    import_row("ash,ash,2026-05-20,second,,,,")
    times = ["2026-05-09T23:00Z", "2026-05-19T23:00Z", "2026-05-20T01:00Z"]
    assert filter_stored(ward, "ash", *times) == [times[0], times[2]]


@pytest.mark.parametrize(
    "commands",
    [
        ["users edit oak --consent-from 2026-04-01"],
        ["users edit oak --consent-until 2026-12-31"],
        ["users edit oak --consent-date 2026-01-02"],
        ["users edit oak --reddit oak_2"],
        ["users edit oak --timezone Europe/Paris"],
        ["users edit oak --case-worker lin"],
        ["staff remove morgan --move-to lin", "staff remove lin --move-to sam"],
    ],
    ids=str,
)
def test_an_old_roster_undoes_nothing_and_says_so(ward, cli, import_row, commands):
    import_row(row := "oak,oak,2026-02-01,form,2026-01-01,2026-09-30,MORGAN,Asia/Shanghai")
    for command in commands:
        cli(*command.split())
    expected = show_user(cli, "oak")
    assert "keeps the newer value" in import_row(row).stderr
    assert show_user(cli, "oak") == expected


def test_a_roster_sets_a_new_value_but_cannot_widen_a_narrowed_consent(ward, cli, import_row):
    cli("users", "edit", "ash", "--consent-from", "2026-04-01")
    import_row("ash,ash,2026-01-01,form,2025-12-01,,lin,")
    assert (ward.user().consent_from, ward.user().case_worker) == (date(2026, 4, 1), "lin")


def test_an_old_roster_does_not_enrol_an_erased_user_under_a_former_handle(ward, cli, import_row):
    cli("users", "edit", "ash", "--reddit", "ash_2")
    cli("users", "erase", "ash", "--yes")
    assert "1 skipped" in import_row("ash,ash,2026-01-01,form,,,,").stdout
    assert "1 enrolled" in import_row("oak,ash,2026-01-01,form,,,,").stdout


def test_an_edit_changes_only_what_it_names(ward, cli, configure):
    def get_bounds():
        return [(period["starts_utc"], period["ends_utc"]) for period in show_user(cli, "ash")["periods"]]

    cli("users", "edit", "ash", "--consent-until", "2026-06-30")
    configure(timezone="America/Los_Angeles")
    cli("users", "edit", "ash", "--cohort", "a")
    assert get_bounds() == [("2026-01-01T00:00:00Z", "2026-07-01T00:00:00Z")]
    cli("users", "edit", "ash", "--consent-until", "2026-07-31")
    assert get_bounds() == [("2026-01-01T00:00:00Z", "2026-08-01T07:00:00Z")]


def test_a_persons_timezone_sets_their_days(ward, import_row, configure):
    configure(timezone="America/New_York")
    import_row("oak,oak,2026-01-01,form,,2026-01-06,,asia/shanghai")
    times = ["2025-12-31T23:59+08:00", "2026-01-01T11:00+08:00", "2026-01-06T23:59+08:00", "2026-01-07T02:00+08:00"]
    assert filter_stored(ward, "oak", *times) == times[1:3]
    assert "not an IANA time zone" in import_row("fir,fir,2026-01-01,form,,,,CST", code=1).stderr


def test_the_audit_has_old_and_new_values_but_no_handle(ward, cli):
    cli("users", "edit", "ash", "--consent-until", "2026-06-30", "--reddit", "ash_2", "--case-worker", "lin")
    entry = lines(cli("audit", "--user", "ash", "--format", "jsonl").stdout)[-1]
    assert entry["detail"] == "consent_until: (none) → 2026-06-30; reddit; case_worker: Morgan → lin"


def test_repeated_pauses_and_withdrawals_take_their_real_dates(ward, cli):
    """The second pass is a list of wishes that the restored backup already has."""
    cli("users", "edit", "elm", "--consent-date", "2026-05-20")
    for _ in range(2):
        for action, day, user in [
            ("pause", 10, "ash"),
            ("resume", 12, "ash"),
            ("pause", 14, "ash"),
            ("pause", 10, "elm"),
            ("withdraw", 12, "elm"),
        ]:
            result = cli("users", action, user, "--since", f"2026-05-{day}T00:00:00Z")
        assert (ward.user("ash").consent, ward.user("elm").consent) == ("paused", "active")
    assert result.stdout == "elm: unchanged\n"
    cli("users", "resume", "ash", "--since", "2026-05-20")
    times = [f"2026-05-{day:02}T12:00Z" for day in (9, 11, 13, 15, 21)]
    assert filter_stored(ward, "ash", *times) == times[::2]
    assert filter_stored(ward, "elm", *times) == times[::4]


def test_a_backdated_pause_deletes_the_posts_written_in_it(ward, cli):
    ward.ingest(ward.post("before", days=3), ward.post("during", days=1))
    assert "paused since 2026-05-30T09:30:00Z" in cli("users", "pause", "ash", "--since", "2026-05-30 09:30").stdout
    assert ward.texts() == ["before"]
    assert "must not be in the future" in cli("users", "withdraw", "ash", "--since", "2026-06-02", code=1).stderr
    assert "ambiguous" in cli("users", "withdraw", "ash", "--since", "03/04/2026", code=2).stderr


@pytest.mark.parametrize("action", ["pause", "withdraw"])
def test_unread_posts_are_counted_but_not_shown(ward, cli, action):
    ward.ingest("s=0.9 private", "s=0.8 private")
    cli("users", action, "ash")
    assert ward.tick() == []
    shown = show_user(cli, "ash")
    assert (shown["posts_unread"], shown["posts_scored"], "private" in str(shown)) == (2, 0, False)


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("withdraw", "withdrawn")])
def test_a_score_stored_before_a_halt_raises_a_notice(ward, cli, hooks, action, state):
    ward.ingest("s=0.9 private", ward.post("s=0.9 after the backdated halt", "elm"))
    ward.score()
    cli("users", action, "ash")
    cli("users", action, "elm", "--since", "2026-05-30")
    assert [(alert.user, alert.notice) for alert in ward.tick(minutes=1)] == [("ash", state)]
    ((recipient, _, body),) = hooks.requests
    assert (recipient, [entry["reason"] for entry in json.loads(body)["alerts"]]) == ("morgan", ["notice"])


def test_a_failed_assessment_does_not_block_a_withdrawal(ward, cli, monkeypatch):
    monkeypatch.setattr("monitor.store.assessments.save", lambda connection, *_: connection.exec_driver_sql("INVALID"))
    cli("users", "withdraw", "ash")
    assert ward.user().consent == "withdrawn"


def test_a_post_written_under_a_consent_that_ran_out_alerts(ward, cli):
    ward.ingest(ward.post("s=0.9 queued", days=4))
    cli("users", "edit", "ash", "--consent-until", "2026-05-30")
    assert filter_stored(ward, "ash", "2026-05-29T12:00Z", "2026-05-31T12:00Z") == ["2026-05-29T12:00Z"]
    assert [(alert.notice, len(alert.evidence)) for alert in ward.tick()] == [("ended", 2)]


def test_an_unconfirmed_leap_ends_no_consent_and_dates_no_pause(ward, cli):
    cli("users", "edit", "ash", "--consent-until", "2026-06-30")
    with ward.database.write() as connection:
        clock_guard.record_run(connection, ward.now)
    ward.wait(days=365)
    cli("users", "pause", "elm")
    assert ward.user().consent == "active"
    assert [pause.starts_at for pause in ward.rows(tables.pauses)] == [datetime(2026, 6, 1, 12, tzinfo=UTC)]
    assert "confirm-clock" in cli("users", "resume", "elm", code=1).stderr
    with ward.database.write() as connection:
        clock_guard.confirm_clock(connection, ward.actor())
    assert ward.user().consent == "ended"


def test_self_harm_is_listed_shown_and_exported(ward, cli):
    ward.ingest("h=0.8")
    ward.tick()
    assert "self_harm" in cli("users", "list").stdout
    assert show_user(cli, "ash")["self_harm"] == pytest.approx(0.8, abs=0.1)
    assert lines(cli("users", "export", "ash").stdout)[0]["scores"][0]["self_harm"] == 0.8
