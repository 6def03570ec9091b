"""Priorities, rescoring and failures in assessment. In a post, s is suicide, a is acute and h is self-harm."""

from datetime import date

import pytest
from sqlalchemy import delete, update

from monitor.store import assessments, clock_guard, duties, pauses, tables, thresholds, users


@pytest.fixture(autouse=True)
def _enrol_user(clinic):
    clinic.enrol()


def update_scores(clinic, **values):
    """Overwrite every score, as rescoring with another model does, and assess."""
    with clinic.database.write() as connection:
        connection.execute(update(tables.scores).values(values))
        users.mark_due(connection)
    return clinic.assess()


def list_duties(clinic):
    with clinic.database.read() as connection:
        return [(duty.priority, duty.notice) for duty in duties.waiting(connection)]


def test_the_queue_is_ordered_by_priority_with_plans_first(clinic):
    clinic.enrol("elm")
    clinic.enrol("fir")
    clinic.ingest("s=0.99 a=0 h=0.9", clinic.post("s=0.1 a=0.7", "elm"), clinic.post("s=0.6 a=0", "fir"))
    clinic.ingest(*(clinic.post("d=1", "fir") for _ in range(5)))
    assert [(alert.user, alert.risk, alert.priority, alert.acute) for alert in clinic.run()] == [
        ("elm", "suicide", "urgent", True),
        ("ash", "suicide", "urgent", False),
        ("fir", "suicide", "same-day", False),
        ("ash", "self-harm", "same-day", False),
        ("fir", "depression", "routine", False),
    ]
    assert [clinic.user(name).self_harm for name in ("ash", "elm")] == [0.9, None]


def test_a_rise_is_announced_and_a_priority_never_falls(clinic):
    clinic.ingest("s=0.6 a=0")
    clinic.act(clinic.run()[0].id, "acknowledged")
    with clinic.database.write() as connection:
        thresholds.change(connection, "default", "", "suicide", {"grading": False})
    (alert,) = clinic.assess()
    assert (alert.priority, alert.state, alert.steps[-1].action) == ("urgent", "open", "priority raised")
    assert list_duties(clinic) == [("urgent", None)]
    (alert,) = update_scores(clinic, suicide=0.35)
    assert (alert.priority, alert.score) == ("urgent", 0.35)


def test_an_acknowledged_post_that_now_shows_a_plan_is_announced_once(clinic):
    clinic.ingest("s=0.95")
    clinic.act(clinic.run()[0].id, "acknowledged")
    (alert,) = update_scores(clinic, acute=0.8)
    assert (alert.state, alert.acute, alert.evidence[0].acute, alert.evidence[0].version) == ("open", True, True, 2)
    clinic.act(alert.id, "acknowledged")
    assert update_scores(clinic, acute=0.9)[0].state == "acknowledged"


@pytest.mark.parametrize("outcome", ["referred", "false alarm"])
def test_a_reviewed_post_reopens_only_for_a_plan_and_only_once(clinic, outcome):
    clinic.ingest("s=0.6")
    clinic.act(clinic.run()[0].id, outcome)
    assert len(update_scores(clinic, suicide=0.99, acute=0.1)) == 1
    alert, _ = update_scores(clinic, acute=0.8)
    assert (alert.state, alert.priority, alert.acute) == ("open", "urgent", True)
    clinic.act(alert.id, outcome)
    assert [alert.state for alert in update_scores(clinic, acute=0.9)] == ["resolved"] * 2


def test_scores_follow_the_evidence_through_a_model_switch_and_back(clinic):
    clinic.ingest(*["s=0.918 d=0.6"] * 5)
    before = [(alert.score, alert.model) for alert in clinic.run()]
    for alert in update_scores(clinic, suicide=0.9999, depression=0.9, model="other"):
        assert (alert.score, alert.model) == (pytest.approx(alert.evidence[0].probability), "other")
    after = update_scores(clinic, suicide=0.918, depression=0.6, model="spelled-out")
    assert [(alert.score, alert.model) for alert in after] == before
    assert [alert.evidence[0].probability for alert in after] == [0.918, 0.6]


def test_a_model_that_flags_nothing_leaves_the_alert_unchanged(clinic):
    clinic.ingest("s=0.9")
    before = clinic.run()
    assert update_scores(clinic, suicide=0.01, model="other") == before


def test_a_reduced_score_is_not_graded(clinic):
    clinic.ingest("s=0.6 a=0 reduced")
    assert clinic.run()[0].priority == "urgent"


def test_a_failing_user_is_isolated_reported_and_retried(clinic):
    def count_failures():
        with clinic.database.read() as connection:
            return assessments.count_failures(connection)

    clinic.enrol("elm")
    with clinic.database.write() as connection:
        thresholds.change(connection, "user", "ash", "suicide", {"unknown_setting": 1})
    clinic.ingest("s=0.9", clinic.post("s=0.9", "elm"))
    assert [alert.user for alert in clinic.run()] == ["elm"]
    assert (count_failures(), clinic.user().assessment_error) == (1, "TypeError")
    with clinic.database.write() as connection:
        connection.execute(delete(tables.thresholds))
    clinic.wait(minutes=1)
    assert {alert.user for alert in clinic.assess()} == {"ash", "elm"}
    assert (count_failures(), clinic.user().assessment_error) == (0, None)


@pytest.mark.parametrize("has_last_run", [False, True])
def test_a_clock_a_year_ahead_loses_no_alert(clinic, has_last_run):
    if has_last_run:
        with clinic.database.write() as connection:
            clock_guard.record_run(connection, clinic.now)
    clinic.ingest("s=0.9")
    clinic.wait(days=365)
    assert len(clinic.run()) == int(has_last_run)
    clinic.wait(days=-365)
    assert [alert.priority for alert in clinic.run()] == ["urgent"]


def test_a_post_scored_before_consent_ran_out_opens_a_notice(clinic):
    clinic.edit(consent_until=date(2026, 6, 1))
    clinic.ingest("s=0.9")
    clinic.score()
    clinic.wait(days=2)
    assert [(alert.priority, alert.notice) for alert in clinic.assess()] == [("urgent", "ended")]
    assert (list_duties(clinic), clinic.user().suicide) == ([("urgent", "ended")], None)


@pytest.mark.parametrize("state", ["paused", "withdrawn"])
def test_a_halted_user_is_not_assessed(clinic, state):
    clinic.ingest("s=0.9")
    clinic.score()
    with clinic.database.write() as connection:
        pauses.start_pause(connection, clinic.user().id, pauses.OpenPause(state, clinic.now))
        users.mark_due(connection)
    assert clinic.assess() == []
