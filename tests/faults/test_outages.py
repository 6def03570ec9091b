"""Servers, disks and channels that fail under running processes."""

import resource
import signal
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import redis
import requests
from servers import free_port, wait_for
from support import lines

from monitor.store import tables

FULL = Path("/dev/full")


def test_redis_wiped_and_restarted(large, broker):
    posts = large.enrol(12)
    daemon, _ = large.launch("run", "worker")
    large.clinic.ingest(*posts[:48])
    wait_for(large.is_idle)
    with redis.Redis.from_url(broker.url) as client:
        client.flushall()
    large.clinic.ingest(*posts[48:96])
    wait_for(large.is_idle)
    with broker.down(signal.SIGKILL):
        large.clinic.ingest(*posts[96:])
        large.await_log(daemon, "Cannot use the broker")
    large.assert_undisturbed(posts)


def test_redis_lost_mid_batch(large, broker):
    posts = large.load()
    large.start("run")
    worker = large.held("worker")
    with broker.down(signal.SIGKILL):
        large.let_go(worker)
        large.await_log(worker, "task_failed")
    large.assert_undisturbed(posts)


def test_postgresql_crashes_mid_batch_and_the_operator_is_told_without_it(large, postgres):
    def metrics():
        return requests.get(f"http://127.0.0.1:{port}/metrics").text

    posts = large.load()
    large.launch("run", MONITOR_CHECK_SECONDS="0.5", MONITOR_METRICS_PORT=str(port := free_port()))
    worker = large.held("worker")
    wait_for(lambda: 'monitor_check_ok{check="database"} 1.0' in metrics())
    with postgres.down(signal.SIGQUIT):
        large.let_go(worker)
        large.await_log(worker, "task_failed")
        large.await_trouble("database")
        wait_for(lambda: 'monitor_check_ok{check="database"} 0.0' in metrics())
    large.skip()
    large.assert_undisturbed(posts)
    wait_for(lambda: 'monitor_check_ok{check="database"} 1.0' in metrics())
    assert len({one["id"] for one in large.messages("trouble") if one["lines"][0].startswith("database")}) == 1


def test_a_full_disk_under_sqlite(small):
    posts = small.load()
    daemon = small.held("run", MONITOR_CHECK_SECONDS="0.5")
    wait_for(lambda: small.messages("well") or small.messages("trouble"))
    usual = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, usual[1]))  # its log cannot grow either
    small.let_go(daemon)
    small.await_trouble("database")
    assert len(small.clinic.rows(tables.scores)) == 16
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, usual)
    small.skip()
    small.assert_undisturbed(posts)


def test_a_log_that_cannot_be_written_stops_no_work(large):
    posts = large.load()
    for command in ("run", "worker"):
        large.start(command, log_to=FULL)
    large.assert_undisturbed(posts)


@pytest.mark.parametrize("format_name", ["jsonl", "xlsx"])
def test_a_full_disk_under_an_export_keeps_the_last_one_and_marks_nothing(small, tmp_path, cli, format_name):
    small.clinic.enrol()
    small.clinic.ingest(*(f"s=0.9 {n} " + "".join(map(chr, range(0x4E00 + n, 0x8000, 3))) for n in range(80)))
    small.clinic.run()
    small.clinic.database.purge(rebuild=False)  # so that the database's own log stays below the limit
    (folder := tmp_path / "exports").mkdir()
    (path := folder / "alerts").write_text("yesterday's")
    export = ("alerts", "export", "--new", "--format", format_name, "--output", path)
    process = small.held(*export, at="monitor.cli.common.actor", call=1, TMPDIR=str(folder))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (400_000, 400_000))
    small.let_go(process)
    assert process.wait(120) == 1
    assert small.log(process) == f"Error: Cannot write {path}: File too large. Check the folder and its free space.\n"
    assert [(found, found.read_text()) for found in folder.iterdir()] == [(path, "yesterday's")]
    assert "Wrote 1 alert" in cli(*export).stderr


def test_a_full_disk_under_standard_output_marks_nothing(small, cli):
    small.load()
    alerts = small.clinic.run()
    with FULL.open("wb") as full:
        done = subprocess.run([*small.command, "alerts", "export", "--new"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"No space left" in done.stderr, b"Traceback" in done.stderr) == (1, True, False)
    assert len(lines(cli("alerts", "export", "--new").stdout)) == len(alerts)


def test_a_webhook_that_is_down_for_longer_than_the_daemon_lives(small, hooks):
    posts = small.load()
    small.clinic.run()
    hooks.down.add("sam")
    daemon = small.start("run")
    (refused,) = wait_for(
        lambda: [row.id for row in small.clinic.rows(tables.outbox) if row.problem and row.message["kind"] == "alerts"]
    )
    small.kill(daemon)
    hooks.down.clear()
    small.skip(timedelta(hours=5))
    small.start("run")
    small.assert_undisturbed(posts)
    assert [message["id"] for message in small.messages("alerts")] == [refused]
