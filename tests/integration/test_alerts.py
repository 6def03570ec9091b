import random
from dataclasses import replace
from datetime import date

import pytest
from support import spelled_out

from monitor.ingest import HOLD
from monitor.store import thresholds


@pytest.fixture(autouse=True)
def _enrolled(clinic):
    clinic.enrol(cohort="ward")


def test_new_evidence_updates_the_one_open_alert(clinic):
    clinic.ingest("s=0.7", "s=0.1")
    (first,) = clinic.run()
    clinic.wait(hours=1)
    assert clinic.run() == [first]
    clinic.ingest("s=0.9")
    (second,) = clinic.run()
    assert (second.id, second.score, second.updated_utc) == (first.id, 0.9, clinic.now)
    assert [post.text for post in second.evidence] == ["s=0.9", "s=0.7"]


def test_a_passing_window_clears_the_score_but_not_the_alert(clinic):
    clinic.ingest("s=0.9")
    before = clinic.run()
    for _ in range(3):
        clinic.wait(days=40)
        assert (clinic.run(), clinic.user().suicide) == (before, None)


def test_an_edit_does_not_hide_what_raised_the_alert(clinic):
    clinic.ingest(clinic.post("s=0.9", post_id="t1_a"))
    clinic.run()
    clinic.ingest(clinic.post("never mind", post_id="t1_a"))
    (alert,) = clinic.run()
    assert (alert.score, alert.evidence[0].text, alert.evidence[0].edited_since) == (0.9, "s=0.9", True)
    assert clinic.user().suicide == 0


def test_a_text_that_is_replaced_before_its_assessment_still_alerts(clinic):
    clinic.ingest(clinic.post("s=0.9", post_id="t1_a"))
    clinic.score()
    clinic.ingest(clinic.post("s=0.1", post_id="t1_a"))
    (alert,) = clinic.run()
    assert [(post.post_id, post.text, post.edited_since) for post in alert.evidence] == [("t1_a", "s=0.9", True)]
    assert clinic.user().posts == 1


def test_evidence_has_the_time_of_the_edit_that_wrote_it(clinic):
    clinic.ingest(clinic.post("s=0.9", days=100, edited_at=clinic.ago(hours=1)))
    (alert,) = clinic.run()
    assert (alert.priority, alert.evidence[0].edited_utc) == ("urgent", clinic.ago(hours=1))


def test_a_late_find_is_routine_until_a_recent_post_joins_it(clinic):
    clinic.ingest(clinic.post("s=0.99", days=60))
    assert [alert.priority for alert in clinic.run()] == ["routine"]
    clinic.ingest("s=0.6")
    assert [(alert.priority, len(alert.evidence)) for alert in clinic.run()] == [("urgent", 2)]


def test_depression_waits_for_unscored_posts_and_suicide_does_not(clinic):
    clinic.ingest(*["d=0.6"] * 4, "s=0.9", *(clinic.post("fine", days=9) for _ in range(200)))
    clinic.complete(clinic.lease(5))
    assert [alert.risk for alert in clinic.assess()] == ["suicide"]
    assert [alert.risk for alert in clinic.run()] == ["suicide"]


@pytest.mark.parametrize("ending", ["finishes", "dies"])
def test_depression_waits_for_the_import(clinic, ending):
    intake = clinic.intake()
    intake.take([clinic.post("d=0.9 s=0.9") for _ in range(5)], "test")
    intake.flush()
    assert [alert.risk for alert in clinic.run()] == ["suicide"]
    intake.finish() if ending == "finishes" else clinic.wait(seconds=HOLD.total_seconds())
    assert [alert.risk for alert in clinic.run()] == ["suicide", "depression"]


def test_a_new_threshold_takes_effect_without_a_new_post(clinic):
    clinic.enrol("elm")
    clinic.ingest("s=0.25", clinic.post("s=0.25", "elm"))
    assert clinic.run() == []
    with clinic.database.write() as connection:
        thresholds.change(connection, "cohort", "ward", "suicide", {"threshold": 0.2})
    assert [(alert.user, alert.threshold) for alert in clinic.run()] == [("ash", 0.2)]


def test_posts_that_consent_no_longer_covers_leave_the_assessment(clinic):
    clinic.ingest(clinic.post("s=0.4", days=20), "s=0.1")
    clinic.run()
    clinic.edit(consent_from=date(2026, 5, 25))
    clinic.run()
    assert clinic.user().suicide == 0.1


def test_the_order_of_arrival_and_scoring_does_not_matter(clinic):
    rng, outcomes = random.Random(0), []
    scripts = [(f"s={rng.random() ** 6:.3f} d={rng.random():.3f}", rng.uniform(0, 50)) for _ in range(40)]
    for user in ("oak", "elm", "fir", "yew"):
        clinic.enrol(user)
        intake = clinic.intake()
        for text, days in rng.sample(scripts, len(scripts)):
            intake.take([clinic.post(text, user, days)], "test")
            if rng.random() < 0.3:
                intake.flush()
                clinic.complete(clinic.lease(rng.randint(1, 5)))
                clinic.assess()
        intake.finish()
        theirs = [alert for alert in clinic.run() if alert.user == user]
        outcomes.append([(a.risk, a.priority, a.score, [post.text for post in a.evidence]) for a in theirs])
    assert len(outcomes[0]) == 2
    assert outcomes == [outcomes[0]] * 4


def test_a_resolution_dated_in_the_future_does_not_suppress_a_new_depression_alert(clinic):
    def ingest_and_assess():
        clinic.ingest(*["d=0.9"] * 10)
        clinic.score(lambda texts: [replace(score, switch=1) for score in spelled_out(texts)])
        return clinic.assess()

    clinic.enrol()
    (alert,) = ingest_and_assess()
    clinic.wait(hours=8)
    clinic.act(alert.id, "false alarm")
    clinic.wait(hours=-7)
    assert sorted(alert.state for alert in ingest_and_assess()) == ["open", "resolved"]
