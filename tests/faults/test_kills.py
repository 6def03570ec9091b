"""Processes that are killed, or told to stop, in the middle of their work."""

import signal
from dataclasses import replace

import pytest
from faults import cohort
from servers import wait_for
from support import WORRYING

from monitor.store import tables


def test_a_worker_killed_mid_batch(large):
    posts = large.load()
    large.start("run")
    large.kill(large.held("worker"))
    assert large.backlog().leased == 16
    large.start("worker")
    large.skip()
    large.assert_undisturbed(posts)


def test_a_worker_killed_mid_batch_on_the_real_models(large):
    texts = [WORRYING, *(f"Watered plant number {n} today." for n in range(39))]
    posts = [replace(post, text=text) for post, text in zip(large.enrol(4, 10), texts, strict=True)]
    large.clinic.ingest(*posts)
    large.start("run")
    large.kill(large.held("worker", FAULTS_MODELS="real"))
    large.start("worker", FAULTS_MODELS="real")
    large.skip()
    expected = large.undisturbed(posts, score=lambda clinic: clinic.daemon().score())
    wait_for(large.is_idle)
    found = cohort.outcome(large.clinic)
    assert (cohort.handle(0), "suicide", "urgent", (posts[0].post_id,)) in found.alerts
    assert found.alerts == expected.alerts
    assert found.scores == pytest.approx(expected.scores, abs=0.02)  # a post's batch moves its score a little


@pytest.mark.parametrize("at", ["score", "monitor.store.duties.announce"], ids=["scoring", "opening an alert"])
def test_the_daemon_killed(either, at):
    posts = either.load()
    either.kill(either.held("run", at=at))
    either.skip()
    either.start("run")
    either.assert_undisturbed(posts)


def test_the_daemon_killed_before_it_can_note_a_delivery_sends_it_again_under_the_same_id(small):
    posts = small.load()
    small.clinic.run()
    with small.hooks.stalling("alerts") as arrived:
        daemon = small.start("run")
        wait_for(arrived.is_set)
        small.kill(daemon)
    small.skip()
    small.start("run")
    small.assert_undisturbed(posts)
    first, second = small.messages("alerts")
    assert first == second


def test_the_daemon_killed_half_way_through_a_file_in_the_inbox(small):
    small.drop(posts := small.enrol())
    small.kill_import("run")
    assert len(small.clinic.rows(tables.posts)) == 18
    small.start("run")
    wait_for(lambda: len(small.clinic.rows(tables.posts)) == len(posts))
    small.skip()
    small.assert_undisturbed(posts)


def test_an_import_killed_half_way_is_completed_by_the_next(either, tmp_path, cli):
    path = cohort.write(tmp_path / "posts.ndjson", posts := either.enrol())
    either.start("run")
    either.kill_import("ingest", path)
    assert "78 new, 0 updated, 18 already known" in cli("ingest", path).stdout
    either.skip()
    either.assert_undisturbed(posts)


@pytest.mark.parametrize(("size", "command"), [("small", "run"), ("large", "worker")])
def test_sigterm_finishes_the_batch_and_exits_cleanly(request, size, command):
    service = request.getfixturevalue(size)
    posts = service.load()
    if command == "worker":
        service.start("run")
    process = service.held(command)
    process.send_signal(signal.SIGTERM)
    service.let_go(process)
    assert process.wait(120) == 0
    assert len(service.clinic.rows(tables.scores)) >= 32
    assert not [row for row in service.clinic.rows(tables.queue) if row.attempts]
    service.start(command)
    service.assert_undisturbed(posts)
