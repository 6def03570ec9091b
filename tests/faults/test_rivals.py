"""Several processes that want the same work, or the same database."""

import json
import re
import signal
from datetime import timedelta
from itertools import count

import pytest
import redis
import requests
from faults import cohort
from servers import free_port, wait_for
from support import consent

from monitor.reports import archive
from monitor.store import tables
from workers.app import QUEUE, Broker


def scored_by(service, *processes):
    return sum(record["posts"] for record in service.logged("batch_scored", *processes))


def test_a_task_delivered_twice(large, broker):
    posts = large.load()
    Broker(large.clinic.settings).work()
    with redis.Redis.from_url(broker.url) as client:
        client.lpush(QUEUE, *client.lrange(QUEUE, 0, -1) * 3)
        large.launch("worker", "worker", "run")
        wait_for(lambda: not client.llen(QUEUE))
    large.assert_undisturbed(posts)
    assert scored_by(large) == len(posts)


def test_a_frozen_worker_wakes_after_its_lease_has_passed_to_another(large):
    posts = large.load()
    large.start("run")
    frozen = large.held("worker")
    frozen.send_signal(signal.SIGSTOP)
    large.let_go(frozen)
    large.skip()
    large.start("worker")
    wait_for(large.is_idle)
    frozen.send_signal(signal.SIGCONT)
    wait_for(lambda: len(large.logged("batch_scored", frozen)) == 2)
    assert scored_by(large, frozen) == 16
    large.assert_undisturbed(posts)


@pytest.mark.parametrize("at", ["monitor.store.queue.complete", "psycopg.Copy.write_row"])
def test_a_worker_frozen_inside_a_transaction_loses_its_locks(large, at):
    posts = large.load()
    Broker(large.clinic.settings).work()
    frozen = large.held("worker", at=at)
    frozen.send_signal(signal.SIGSTOP)
    large.let_go(frozen)
    large.skip()
    large.start("worker")
    large.start("run", FAULTS_CONSTANTS=json.dumps({"monitor.daemon.FROZEN_SECONDS": 3}))
    wait_for(lambda: large.logged("frozen_process_evicted"))
    large.hurry()  # a slow process can be evicted too
    frozen.send_signal(signal.SIGCONT)
    large.await_log(frozen, "task_failed")
    large.assert_undisturbed(posts)


def test_two_daemons_at_once(either):
    posts = either.enrol(24)
    either.launch("run", "run", FAULTS_PACE="0.05")
    for start in range(0, len(posts), 48):
        either.drop(posts[start : start + 48])
    either.assert_undisturbed(posts)
    assert (scored_by(either), either.logged("job_failed")) == (len(posts), [])
    assert len(either.messages("alerts")) == len({message["id"] for message in either.messages("alerts")})


def test_nights_missed_and_a_report_cut_short_are_made_up_once_by_two_daemons(either):
    either.load()
    either.clinic.tick()
    nights = [(either.now() + timedelta(days=n)).date() for n in range(4)]
    either.skip(timedelta(days=3))
    either.kill(either.held("run", at="monitor.reports.report.keep", call=1))
    either.skip(timedelta(minutes=15))
    daemons = either.launch("run", "run")
    wait_for(lambda: len(either.logged("report_written")) >= 3)
    for daemon in daemons:
        daemon.terminate()
    assert [daemon.wait(120) for daemon in daemons] == [0, 0]
    assert sorted(record["day"] for record in either.logged("report_written")) == list(map(str, nights[1:]))
    kept = sorted(archive.folder(either.clinic.settings).glob("*/*"))
    assert kept == [archive.path(either.clinic.settings, night, staff) for night in nights for staff in (None, 1)]


def test_commands_and_pages_work_while_the_daemon_writes_to_sqlite(small, cli, configure, tmp_path):
    def send(path, **form):
        token = re.search(r'csrf_token" value="([^"]+)', browser.get(site + path).text)[1]
        return browser.post(site + path, form | {"csrf_token": token})

    configure(public_url=(site := f"http://127.0.0.1:{free_port()}"))
    welcome = cli("staff", "edit", "sam", "--invite").stdout.split()[-1].removeprefix(site)
    posts = small.load()
    alert = next(alert.id for alert in small.clinic.run() if alert.priority == "urgent")
    small.launch("run", "serve", MONITOR_BATCH_POSTS="1")
    wait_for(small.told)
    people, rounds = count(10, 4), 0
    with requests.Session() as browser:
        assert send(welcome, password="correct horse battery", again="correct horse battery").ok
        while rounds < 5:  # that ended with the daemon still at work
            posts += (more := cohort.invent([next(people)], 150, small.now()))
            cli("users", "add", *consent(more[0].author))
            cli("ingest", cohort.write(tmp_path / "more.ndjson", more))
            cli("alerts", "note", alert, "From a terminal.")
            cli("alerts", "export", "--output", tmp_path / "alerts.jsonl")
            assert "The note is saved" in send(f"/alerts/{alert}", action="noted", note="From a phone.").text
            rounds += bool(small.clinic.rows(tables.queue))
    small.assert_undisturbed(posts)
    assert '"error"' not in "".join(map(small.log, small.logs))
