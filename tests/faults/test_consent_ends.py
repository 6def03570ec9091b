"""Withdrawal and erasure, while other processes have the person's work in hand."""

import pytest
from faults import cohort
from faults.service import LONGEST_LEASE
from servers import wait_for

from monitor.store import marks, tables

WITHDRAWN, ERASED = cohort.handle(0), cohort.handle(4)  # each has a suicidal post


def end_consent(cli):
    cli("users", "withdraw", WITHDRAWN)
    cli("users", "erase", ERASED, "--yes")


@pytest.mark.parametrize(("size", "command"), [("small", "run"), ("large", "worker")])
def test_consent_ends_during_scoring(request, cli, size, command):
    service = request.getfixturevalue(size)
    posts = service.load(people=12)
    if command == "worker":
        service.start("run")
    scorer = service.held(command, call=1, MONITOR_BATCH_POSTS="1000")
    assert service.backlog().leased == len(posts)
    end_consent(cli)
    service.let_go(scorer)
    service.drop(posts)
    service.assert_undisturbed([post for post in posts if post.author not in (WITHDRAWN, ERASED)])
    assert ERASED not in service.clinic.everything()


def test_consent_ends_during_delivery(either, cli, hooks):
    either.load()
    theirs = {alert.id for alert in either.clinic.run() if alert.user in (WITHDRAWN, ERASED)}
    with hooks.stalling("alerts") as arrived:
        either.start("run")
        wait_for(arrived.is_set)
        end_consent(cli)
    wait_for(either.is_idle)
    assert len(theirs) == 2
    assert {alert: len(ids) for alert, ids in either.told("notice").items()} == dict.fromkeys(theirs, 1)
    assert {row.notice for row in either.clinic.rows(tables.duties) if row.alert in theirs} == {"withdrawn", "erased"}
    assert ERASED not in either.clinic.everything()


def test_an_erasure_that_is_killed_is_finished_by_the_daemon(small, home):
    posts = small.load(people=12)
    small.clinic.tick()
    assert ERASED in next(home.glob("reports/*/service.html")).read_text()
    small.kill(small.held("users", "erase", ERASED, "--yes", at="monitor.rights.inbox_files.purge", call=1))
    small.skip(2 * LONGEST_LEASE)
    daemon = small.start("run")
    wait_for(lambda: not any(row.name.startswith(marks.ERASURE) for row in small.clinic.rows(tables.marks)))
    small.kill(daemon)
    assert cohort.outcome(small.clinic) == small.undisturbed([post for post in posts if post.author != ERASED])
    small.clinic.database.close()  # closing another handle on its file would drop its locks
    assert not [path for path in home.rglob("*") if path.is_file() and ERASED.encode() in path.read_bytes()]
