"""What the operator sees of a service in trouble."""

import re
from datetime import timedelta

import requests
import yaml
from servers import ROOT, free_port, wait_for
from support import lines

from monitor.store import vault


def status(cli, code):
    return {check["check"]: check for check in lines(cli("status", "--format", "jsonl", code=code).stdout)}


def test_missing_workers_a_backlog_and_an_overdue_alert_reach_the_operator(large, cli, configure):
    configure(check_seconds=0.5, escalate_minutes=15)
    large.load()
    large.start("run")
    large.await_trouble("workers: none is running. Start `monitor worker`")
    large.skip(timedelta(minutes=16))
    large.await_trouble("backlog: 96 posts")
    large.start("worker")
    wait_for(large.is_idle)
    assert status(cli, code=0)["workers"]["detail"] == "1 on cpu"
    large.skip(timedelta(minutes=16))
    large.await_trouble("alerts: 4 awaiting acknowledgement, 2 overdue")
    assert "monitor alerts list" in status(cli, code=1)["alerts"]["remedy"]


def test_workers_that_start_with_the_daemon_are_not_missed_until_its_second_check(large, hooks):
    large.load()
    large.clinic.tick()
    daemon = large.clinic.daemon()
    for starting in (True, False):
        daemon.watch(starting=starting)
        daemon.deliver()
        assert any(b"workers: none is running" in body for *_, body in hooks.requests) is not starting


def test_status_names_a_dead_daemon_a_lost_broker_and_a_failing_channel(large, cli, broker, hooks):
    large.load()
    hooks.down.add("sam")
    large.clinic.tick()
    large.skip(timedelta(minutes=11))
    with broker.down():
        problems = {name for name, check in status(cli, code=1).items() if not check["ok"]}
    assert problems == {"daemon", "broker", "workers", "delivery"}


def test_a_problem_that_has_passed_leaves_the_metrics_and_the_example_rules_name_real_ones(small, home):
    def metrics():
        return requests.get(f"http://127.0.0.1:{port}/metrics").text

    small.launch("run", MONITOR_CHECK_SECONDS="0.5", MONITOR_METRICS_PORT=str(port := free_port()))
    away = (home / vault.FILE).rename(home / "elsewhere")
    wait_for(lambda: 'monitor_check_ok{check="key"} 0.0' in metrics())
    away.rename(home / vault.FILE)
    wait_for(lambda: 'check="key"' not in metrics())
    (group,) = yaml.safe_load((ROOT / "config/prometheus-rules.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"monitor_\w+", rule["expr"])}
    assert set() < used <= set(re.findall(r"^monitor_\w+", metrics(), re.M))
