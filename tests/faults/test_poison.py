"""A post that always crashes scoring."""

from dataclasses import replace

import pytest
from servers import wait_for

from monitor.store import queue, tables


def load_with(service, word):
    """The bad post is a depressed user's, whose alert must not wait for it for ever."""
    posts = service.load()
    service.clinic.ingest(replace(posts[12], post_id="t1_bad", text=word))
    return posts


def assert_alone_in_quarantine(service, posts):
    service.await_trouble("quarantine: 1 post.")
    service.assert_undisturbed(posts)
    assert service.backlog() == queue.Backlog(waiting=0, leased=0, quarantined=1)


def test_a_post_that_raises_is_quarantined_alone_and_the_operator_is_told(large):
    posts = load_with(large, "poison")
    large.launch("run", "worker", MONITOR_CHECK_SECONDS="0.5")
    assert_alone_in_quarantine(large, posts)


@pytest.mark.parametrize(("size", "command"), [("small", "run"), ("large", "worker")])
def test_a_post_that_kills_its_process_is_quarantined_alone_and_the_operator_is_told(request, size, command):
    service = request.getfixturevalue(size)
    posts = load_with(service, "deadly")
    if command == "worker":
        service.start("run", MONITOR_CHECK_SECONDS="0.5")
    for _ in range(queue.ATTEMPTS):
        assert service.start(command).wait(120) < 0
        service.skip()
    service.start(command, MONITOR_CHECK_SECONDS="0.5")
    wait_for(lambda: len(service.clinic.rows(tables.scores)) == len(posts))
    assert_alone_in_quarantine(service, posts)
