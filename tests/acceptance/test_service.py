"""Real processes, servers and models."""

import signal
import tomllib
from pathlib import Path

import pytest
import redis
import requests
from servers import PASSWORD, ROOT, free_port, wait_for
from support import WORRYING, consent, lines, write_dump

from monitor.clock import now
from monitor.demo.cohort import write_cohort

DEMO_ALERTS = {("alder", "suicide"), ("birch", "depression"), ("青禾", "suicide"), ("晚舟", "depression")}
DEMO_ALERTS |= {("dogwood", "suicide"), ("elder", "suicide"), ("fir", "self-harm")}


@pytest.fixture(autouse=True)
def _no_staff(configure):
    configure(reports_only=True)


def alerts(cli):
    return {(alert["user"], alert["risk"]): alert for alert in lines(cli("alerts", "export").stdout)}


def assert_demo_alerts(found):
    """Everyone at risk has their alert, and nobody who is well has any."""
    assert found >= DEMO_ALERTS
    assert {user for user, _ in found} == {user for user, _ in DEMO_ALERTS}


def test_the_demo_ends_with_its_alerts_and_touches_nothing_of_the_operators(processes, home, tmp_path):
    nowhere = f"postgresql://127.0.0.1:{free_port()}/monitor"
    output = processes.run("demo", MONITOR_DATABASE_URL=nowhere, TMPDIR=str(tmp_path)).stdout
    table = output.split("\n\n")[-2].splitlines()
    assert_demo_alerts({tuple(row.split()[1:3]) for row in table[1:]})
    assert "<mark>" in Path(output.rpartition("The report: ")[2].strip()).read_text(encoding="utf-8")
    assert not home.exists()


def test_two_workers_on_postgresql_give_the_alerts_of_one_process_on_sqlite(
    cli, processes, tmp_path, postgres_url, redis_url, monkeypatch
):
    people, posts = write_cohort(tmp_path, now())
    write_dump(posts / "more.ndjson", *[("demo_cedar_zz", f"Watered plant number {n} today.") for n in range(600)])

    def main_job():
        cli("users", "import", people)
        cli("ingest", posts)
        processes.run("run", "--once")
        return alerts(cli)

    alone = main_job()
    monkeypatch.setenv("MONITOR_HOME", str(tmp_path / "second_home"))
    monkeypatch.setenv("MONITOR_DATABASE_URL", postgres_url)
    monkeypatch.setenv("MONITOR_BROKER_URL", redis_url)
    workers = [processes.start("worker", MONITOR_BATCH_POSTS="8", MONITOR_LOG_LEVEL="debug") for _ in range(2)]
    for worker in workers:
        processes.await_log(worker, "worker_ready")
    shared = main_job()

    assert_demo_alerts(set(shared))
    assert {key: alert["score"] for key, alert in shared.items()} == pytest.approx(
        {key: alert["score"] for key, alert in alone.items()}, abs=0.02
    )
    assert main_job() == shared
    for worker in workers:
        worker.send_signal(signal.SIGTERM)
    assert [worker.wait(60) for worker in workers] == [0, 0]
    scored = [sum(r["posts"] for r in lines(processes.log(w)) if r["action"] == "batch_scored") for w in workers]
    assert min(scored) > 0
    assert sum(scored) == sum(user["posts_scored"] for user in lines(cli("users", "list", "--format", "jsonl").stdout))
    cohort = tomllib.loads((ROOT / "monitor/demo/cohort.toml").read_text(encoding="utf-8"))["people"]
    secrets = [PASSWORD, "demo_", *(text for person in cohort for text in person["posts"])]
    assert not [secret for secret in secrets for worker in workers if secret in processes.log(worker)]


def test_the_daemon_alerts_on_a_new_post_and_stops_cleanly(cli, processes, tmp_path):
    cli("users", "add", *consent("ash"))
    daemon = processes.start("run", MONITOR_POLL_SECONDS="0.2")
    processes.await_log(daemon, "daemon_started")
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", WORRYING)))
    assert set(wait_for(lambda: alerts(cli))) == {("ash", "suicide")}
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(60) == 0


def test_status_metrics_and_the_heartbeat_show_a_running_daemon(cli, processes, hooks, configure):
    configure(metrics_port=(port := free_port()), heartbeat_url=f"{hooks.url}/ping", check_seconds=0.2)
    assert "Start `monitor run`" in cli("status", code=1).stdout
    processes.await_log(processes.start("run"), "daemon_started")
    wait_for(lambda: hooks.requests)
    assert "PROBLEM" not in cli("status").stdout
    wait_for(lambda: 'monitor_check_ok{check="daemon"} 1.0' in requests.get(f"http://127.0.0.1:{port}/metrics").text)


def test_a_run_without_workers_says_so_and_sends_no_text(cli, processes, tmp_path, redis_url):
    cli("users", "add", *consent("ash"))
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", WORRYING)))
    done = processes.run("run", "--once", code=1, MONITOR_BROKER_URL=redis_url, MONITOR_WORKER_WAIT_SECONDS="1")
    assert "Start `monitor worker`" in done.stderr
    with redis.Redis.from_url(redis_url) as client:
        messages = lines(b"\n".join(client.lrange("monitor.scoring", 0, -1)))
    assert [(m["headers"]["argsrepr"], m["headers"]["kwargsrepr"]) for m in messages] == [("()", "{}")] * 4
    assert "suicide" in processes.run("run", "--once").stdout


def test_a_run_awaits_the_lease_of_a_dead_process(clinic, processes, tmp_path):
    clinic.now, clinic.settings = now(), clinic.settings.model_copy(update={"lease_seconds": 3})
    clinic.enrol()
    clinic.ingest(WORRYING)
    assert clinic.lease()
    assert "suicide" in processes.run("run", "--once").stdout


def test_the_daemon_collects_from_both_platforms_and_the_inbox_by_itself(
    cli, processes, reddit, weibo, configure, home
):
    configure(
        poll_seconds=0.2, collect_minutes=0.01, weibo_calls_per_day=10**6, inbox_quiet_seconds=0, log_level="debug"
    )
    for user in ("ash_zz", "elm_zz", "oak_zz"):
        cli("users", "add", *consent(user))
    cli("users", "add", "青禾", "--weibo", "9900000007", *consent("")[3:])
    cli("users", "authorize", "青禾", "--code", "code-9900000007")
    reddit.add("ash_zz", "Repotted the fern today.", now())
    weibo.add("9900000007", "今天去公园散步。", now())
    reddit.faults["/user/oak_zz"] = (503, {})
    daemon = processes.start("run")
    wait_for(lambda: sum(u["posts_scored"] for u in lines(cli("users", "list", "--format", "jsonl").stdout)) == 2)
    assert not alerts(cli)
    reddit.add("ash_zz", WORRYING, now())
    weibo.add("9900000007", "我不想活了，今晚就结束自己的生命。", now())
    write_dump(home / "a.ndjson", ("elm_zz", WORRYING)).rename(home / "inbox/a.ndjson")
    wait_for(lambda: {user for user, risk in alerts(cli) if risk == "suicide"} == {"ash_zz", "elm_zz", "青禾"})
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(60) == 0
    assert not [secret for secret in ("_zz", "-zz", "9900000007", "fern") if secret in processes.log(daemon)]
