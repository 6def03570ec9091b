from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from support import spelled_out

from monitor.errors import ModelError
from monitor.store import queue, tables


@pytest.fixture(autouse=True)
def _enrolled(clinic):
    clinic.enrol()


def test_the_newest_posts_go_first(clinic):
    clinic.ingest(*(clinic.post(f"{days} days", days=days) for days in (9, 1, 30, 2)))
    assert {post.text for post in clinic.lease(2).posts} == {"1 days", "2 days"}


def test_a_lease_is_limited_by_characters_too(clinic):
    clinic.ingest(*["x" * (queue.LEASE_CHARACTERS // 4)] * 6)
    assert len(clinic.lease().posts) == 4


def test_workers_at_once_score_each_post_once(clinic):
    clinic.settings = clinic.settings.model_copy(update={"batch_posts": 7})
    clinic.ingest(*(f"post {n}" for n in range(200)))
    seen = []

    def work(n):
        return clinic.score(lambda texts: seen.extend(texts) or spelled_out(texts)) if n else clinic.assess()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(4)))
    assert len(seen) == len(set(seen)) == clinic.user().posts_scored == 200


def test_a_dead_workers_posts_are_taken_over_and_its_late_scores_dropped(clinic):
    clinic.ingest("one")
    frozen = clinic.lease()
    assert clinic.lease() is None
    clinic.wait(seconds=clinic.settings.lease_seconds)
    second = clinic.lease()
    assert (clinic.complete(frozen), clinic.complete(second), clinic.complete(second)) == (0, 1, 0)


def test_a_score_of_text_that_has_changed_is_dropped(clinic):
    clinic.ingest(clinic.post("s=0.1", post_id="t1_a"))
    lease = clinic.lease()
    clinic.ingest(clinic.post("s=0.9", post_id="t1_a"))
    assert clinic.complete(lease) == 0
    clinic.score()
    assert [(score.suicide, score.revision) for score in clinic.rows(tables.scores)] == [(0.9, 2), (0.1, 1)]


def test_scoring_stops_when_consent_no_longer_covers_the_posts(clinic):
    clinic.ingest("s=0.9", "s=0.8")
    lease = clinic.lease(1)
    clinic.edit(consent_until=date(2026, 5, 30))
    assert (clinic.complete(lease), clinic.lease(), clinic.run()) == (0, None, [])
    clinic.edit(consent_until=None)
    assert len(clinic.run()[0].evidence) == 2


def test_a_post_written_under_consent_is_scored_after_consent_runs_out(clinic):
    clinic.edit(consent_until=date(2026, 6, 1))
    clinic.ingest("queued before the end")
    clinic.wait(days=2)
    clinic.ingest(clinic.post("imported after the end", days=3))
    clinic.score()
    assert len(clinic.rows(tables.scores)) == 2


@pytest.mark.parametrize("is_renewed", [False, True])
def test_a_lease_from_a_clock_that_was_ahead_counts_as_expired(clinic, is_renewed):
    clinic.ingest("one")
    lease = clinic.lease() if is_renewed else None
    clinic.wait(hours=8)
    if is_renewed:
        with clinic.database.write() as connection:
            queue.renew_lease(connection, lease, clinic.now + timedelta(seconds=clinic.settings.lease_seconds))
    else:
        assert clinic.lease()
    assert clinic.lease() is None
    clinic.wait(hours=-8)
    assert clinic.complete(clinic.lease()) == 1


def test_a_lease_can_be_completed_in_slices(clinic):
    clinic.ingest("one", "two", "three")
    lease = clinic.lease()
    assert clinic.complete(queue.Lease(lease.token, lease.posts[:1])) == 1
    assert clinic.lease() is None
    assert clinic.complete(queue.Lease(lease.token, lease.posts[1:])) == 2


def test_a_post_that_always_fails_is_quarantined_alone(clinic):
    clinic.ingest("poison", *["d=0.9"] * 5)
    assert [alert.risk for alert in clinic.run()] == ["depression"]
    assert (clinic.user().posts_scored, clinic.user().posts_quarantined, clinic.user().posts_pending) == (5, 1, 0)
    with clinic.database.write() as connection:
        queue.retry_quarantined(connection, clinic.now)
    clinic.score(lambda texts: spelled_out(["cured"] * len(texts)))
    assert clinic.user().posts_scored == 6


def test_a_post_that_kills_its_workers_is_quarantined_and_holds_up_no_alert(clinic):
    clinic.ingest(*["d=0.9"] * 5)
    clinic.score()
    clinic.ingest("deadly")
    for _ in range(queue.ATTEMPTS):
        assert clinic.lease()
        assert clinic.assess() == []
        clinic.wait(seconds=clinic.settings.lease_seconds)
    assert (clinic.lease(), clinic.user().posts_quarantined) == (None, 1)
    assert [alert.risk for alert in clinic.assess()] == ["depression"]


def test_a_broken_model_quarantines_nothing(clinic):
    clinic.ingest("one", "two")
    for _ in range(queue.ATTEMPTS + 1):
        with pytest.raises(ModelError, match="cannot score at all"):
            clinic.score(lambda texts: 1 / 0)
    assert len(clinic.lease().posts) == 2
