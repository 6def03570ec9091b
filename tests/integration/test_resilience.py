"""A wrong clock, a lost key and a failing job neither silence the service nor destroy data."""

import json
import shutil
import threading
from datetime import timedelta
from itertools import count

import pytest
from heartbeats import take_ping_count
from servers import wait_for
from support import consent, lines

from monitor.errors import SecretKeyError
from monitor.operation.jobs import Job, JobRunner
from monitor.operation.lifeline import Lifeline
from monitor.operation.metrics import Metrics
from monitor.reports import archive
from monitor.settings import Settings
from monitor.store import rekeying, tables, vault

sqlite_only = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
DEPRESSED_POSTS = [f"d=0.9 {number}" for number in range(12)]  # their alert waits for the digest


def get_problems(cli):
    checks = lines(cli("status", "--format", "jsonl", code=1).stdout)
    return {check["check"]: check["detail"] for check in checks if not check["ok"]}


def get_trouble_lines(hooks, recipient="sam"):
    messages = [json.loads(body) for name, _, body in hooks.requests if name == recipient]
    return [line for message in messages if message["kind"] == "trouble" for line in message["lines"]]


def get_audit_actions(clinic):
    return [row.action for row in clinic.rows(tables.audit)]


def raise_error(*_):
    raise ValueError("a post's text")


@pytest.fixture
def check_health(ward, hooks, configure):
    """Returns one round of a running daemon's health check and delivery, which returns the number of pings."""
    configure(heartbeat_url=f"{hooks.url}/ping")
    daemon, rounds = ward.configured().daemon(), count(1)
    lifeline, metrics = Lifeline(ward.database, ward.settings, ward.clock), Metrics(ward.settings)

    def run_round():
        daemon.run_jobs("heartbeat", "scoring", "assessment", "escalation", "delivery")
        daemon.runner.run_job("health", lambda: daemon.check_health(metrics, lifeline, rounds))
        daemon.run_jobs("delivery")
        return take_ping_count(hooks)

    assert run_round() == 1
    return run_round


@sqlite_only
def test_a_corrected_leap_destroys_nothing_and_leaves_nothing_waiting(ward, cli, hooks):
    ward.ingest("s=0.1 a calm day")
    cli("run", "--once")
    real_time, reports = ward.now, archive.days(ward.settings)
    ward.wait(days=365)
    cli("run", "--once")
    assert "the last run was at 2026-06-01" in get_problems(cli)["clock"]
    assert any("db confirm-clock" in line for line in get_trouble_lines(hooks))
    assert (ward.texts(), archive.days(ward.settings)) == (["s=0.1 a calm day"], [ward.now.date(), *reports])

    ward.now = real_time + timedelta(hours=1)
    assert "in the future" in get_problems(cli)["daemon"]
    hooks.take()
    ward.ingest("s=0.9", *DEPRESSED_POSTS)
    cli("run", "--once")
    assert archive.days(ward.settings) == reports
    ward.wait(days=1)
    cli("run", "--once")
    assert archive.days(ward.settings) == [ward.now.date(), *reports]
    assert {kind for _, kind, _ in hooks.take()} >= {"alerts", "digest"}
    assert not {"clock", "daemon", "report"} & get_problems(cli).keys()


def test_a_confirmed_leap_lets_retention_resume(ward, cli):
    ward.ingest("s=0.1")
    ward.configured(retention_days=3).wait(days=36)
    for expected_texts in (["s=0.1"], [""]):
        ward.daemon().run_jobs("heartbeat", "scoring", "retention")
        assert ward.texts() == expected_texts
        cli("db", "confirm-clock")
    assert "clock confirmed" in get_audit_actions(ward)


@sqlite_only
def test_a_report_that_a_fast_clock_wrote_early_is_written_again(ward):
    for hours in (72, -72, 24):
        ward.wait(hours=hours)
        shutil.rmtree(archive.folder(ward.settings))
        ward.daemon().keep_house()
        assert archive.days(ward.settings)[0] == ward.now.date()


@sqlite_only
def test_intervals_ignore_the_wall_clock(clinic, monkeypatch):
    import apscheduler.schedulers.base as scheduler_module

    offsets, stopping = [timedelta(hours=8)], threading.Event()

    class SteppedDatetime(scheduler_module.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + offsets[-1]

    def step_clock():
        offsets.append(timedelta(days=365 * (-1) ** len(offsets)))

    monkeypatch.setattr(scheduler_module, "datetime", SteppedDatetime)
    jobs = [Job("failing", raise_error, 0.01), Job("stepping", step_clock, 0.01)]
    runner = JobRunner(clinic.database, clinic.clock)
    (thread := threading.Thread(target=runner.run_until_stopped, args=[jobs, stopping])).start()
    try:
        wait_for(lambda: len(offsets) > 5)
    finally:
        stopping.set()
        thread.join()
    assert set(runner.errors) == {"failing"}


@pytest.mark.parametrize(
    ("job", "function"),
    [
        ("inbox", "monitor.collect.inbox.empty"),
        ("scoring", "monitor.scoring.score_batch"),
        ("assessment", "monitor.daemon.assess_due"),
        ("escalation", "monitor.notify.escalation.escalate"),
        ("delivery", "monitor.notify.delivery.deliver"),
        ("digest", "monitor.notify.digest.send_if_due"),
        ("report", "monitor.reports.report.keep"),
        ("retention", "monitor.store.deletions.expire"),
    ],
)
@sqlite_only
def test_a_failing_job_stops_no_other_in_a_single_run(ward, cli, hooks, configure, monkeypatch, job, function):
    configure(retention_days=1, heartbeat_url=f"{hooks.url}/ping")
    ward.ingest("s=0.9", *DEPRESSED_POSTS, ward.post("s=0.1", "elm"))
    ward.tick()
    hooks.take()
    ward.wait(days=2)
    ward.ingest(ward.post("s=0.9", "elm"))
    with monkeypatch.context() as patch:
        patch.setattr(function, raise_error)
        assert f"The job {job} failed: ValueError." in cli("run", "--once", code=1).stderr
    assert get_problems(cli)["jobs"] == f"{job} failed: ValueError"
    assert take_ping_count(hooks) == (job in ("inbox", "digest", "report", "retention"))
    kinds = {kind for _, kind, _ in hooks.take()}
    expectations = [
        (len(ward.alerts()) == 3, {"scoring", "assessment"}),
        ("alerts" in kinds, {"escalation", "delivery"}),
        ("digest" in kinds, {"digest", "delivery"}),
        ("trouble" in kinds, {"delivery"}),
        (ward.now.date() in archive.days(ward.settings), {"report"}),
        ("s=0.1" not in ward.texts(), {"retention"}),
    ]
    assert [done for done, _ in expectations] == [job not in needed for _, needed in expectations]
    ward.wait(minutes=16)
    cli("run", "--once")
    assert "jobs" not in get_problems(cli)


@sqlite_only
def test_retention_erases_text_while_reports_cannot_be_written(ward, cli, configure):
    configure(retention_days=1)
    ward.ingest("s=0.1")
    shutil.rmtree(archive.folder(ward.settings))
    archive.folder(ward.settings).write_text("not a directory")
    ward.wait(days=2)
    assert "Cannot create" in cli("run", "--once", code=1).stderr
    assert ward.texts() == [""]
    cli("run", "--once", code=0)  # the retry is not due yet, which clears no failure
    assert "report failed" in get_problems(cli)["jobs"]


@sqlite_only
def test_a_running_daemon_that_loses_its_key_says_so_and_goes_on_alerting(ward, hooks, home, check_health):
    moved = (home / vault.FILE).rename(home / "moved")
    ward.ingest("s=0.9")
    assert check_health() == 0
    ward.wait(minutes=1)
    assert check_health() == 0
    assert len([line for line in get_trouble_lines(hooks) if line.startswith("key: ")]) == 1
    assert hooks.take("alerts") == [("morgan", "alerts", [(1, "new")])]
    moved.rename(home / vault.FILE)
    assert check_health() == 1


@sqlite_only
def test_a_daemon_that_lacks_a_rotated_key_tells_the_operator_directly(ward, hooks, home, cli, check_health):
    cli("db", "rotate-key")
    (home / vault.FILE).unlink()
    assert (check_health(), check_health()) == (0, 0)
    assert [line[:4] for line in get_trouble_lines(hooks)] == ["key:"]


@sqlite_only
def test_a_failing_delivery_job_reaches_the_next_contact_if_the_operator_is_down(hooks, check_health, monkeypatch):
    monkeypatch.setattr("monitor.notify.delivery.deliver", raise_error)
    hooks.down.add("sam")
    assert (check_health(), check_health()) == (0, 0)
    told = [line for name in ("morgan", "lin") for line in get_trouble_lines(hooks, name)]
    assert [line.partition(":")[0] for line in told] == ["jobs"]


def test_the_heartbeat_stops_while_no_on_call_contact_can_be_reached(ward, hooks, check_health):
    hooks.down.add("morgan")
    ward.ingest("s=0.9")
    check_health()
    ward.wait(minutes=1)
    assert check_health() == 1
    hooks.down.add("sam")
    ward.wait(minutes=15)
    assert check_health() == 0
    hooks.down.clear()
    ward.wait(minutes=5)
    assert check_health() == 1


@pytest.mark.parametrize(
    ("settings", "content"), [("sqlite", ""), ("postgresql", "short\n"), ("sqlite", "\0" * 44)], indirect=["settings"]
)
def test_a_short_key_is_refused_and_forget_key_makes_a_new_one(ward, cli, home, content):
    (home / vault.FILE).write_text(content)
    assert "too short" in get_problems(cli)["key"]
    cli("db", "forget-key", "--yes")
    assert len((home / vault.FILE).read_text().strip("\0\n")) >= vault.MIN_KEY_LENGTH
    assert "key" not in get_problems(cli)
    assert "key forgotten" in get_audit_actions(ward)


def test_a_new_database_does_not_adopt_a_short_key(cli, home, hooks):
    home.mkdir()
    (home / vault.FILE).touch()
    assert "too short" in cli("staff", "add", "sam", "--webhook", f"{hooks.url}/sam", code=1).stderr


def test_rotation_keeps_channels_and_erasures_and_retires_the_old_key(ward, cli, hooks, home):
    cli("users", "erase", "elm", "--yes")
    old_secret = (home / vault.FILE).read_text()
    old_values = [row.digest for row in ward.rows(tables.tombstones)] + [ward.rows(tables.staff)[0].channels]
    for _ in range(2):
        cli("db", "rotate-key")
        assert "was erased" in cli("users", "add", *consent("elm"), code=1).stderr
    assert not [value for value in old_values if value in ward.everything()]
    assert ((home / vault.FILE).stat().st_mode & 0o777, (home / vault.PENDING_FILE).exists()) == (0o600, False)
    ward.ingest("s=0.9")
    ward.tick()
    assert hooks.take("alerts") == [("morgan", "alerts", [(1, "new")])]
    assert "key rotated" in get_audit_actions(ward)
    with ward.database.read() as connection, pytest.raises(SecretKeyError, match="another key"):
        vault.Vault(Settings(home=home, secret_key=old_secret.strip())).key(connection)


@pytest.mark.parametrize("step", ["monitor.store.audit.record", "monitor.store.vault.Vault.promote_pending_secret"])
@sqlite_only
def test_an_interrupted_rotation_loses_no_key(ward, cli, monkeypatch, step):
    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(step, raise_error)
            with pytest.raises(ValueError, match="text"):
                rekeying.rotate_key(ward.database, ward.actor())
        cli("staff", "test", "sam")
    cli("db", "rotate-key")
    cli("staff", "test", "sam")


def test_a_key_from_the_settings_is_rotated_through_a_file(cli, configure, hooks, home):
    configure(secret_key="k" * 32)
    cli("staff", "add", "sam", "--webhook", f"{hooks.url}/sam")
    assert "secret_key" in cli("db", "rotate-key").stdout
    cli("staff", "test", "sam")
    assert "unfinished" in cli("db", "rotate-key", code=1).stderr
    configure(secret_key=(home / vault.PENDING_FILE).read_text().strip())
    (home / vault.PENDING_FILE).unlink()
    cli("staff", "test", "sam")
    assert not list(home.glob("secret.*"))


def test_status_reports_a_full_disk(cli, monkeypatch, home):
    assert "disk" not in get_problems(cli)
    usage = shutil.disk_usage(home)._replace(free=0)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    assert get_problems(cli)["disk"].startswith("0 MB free")


def test_a_check_that_raises_hides_no_other(cli, monkeypatch):
    monkeypatch.setattr("monitor.store.queue.backlog", raise_error)
    problems = get_problems(cli)
    assert problems["scoring"] == "cannot be checked: ValueError"
    assert "contacts" in problems
