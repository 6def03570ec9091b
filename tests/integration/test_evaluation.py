from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from lessons import write_lines
from sklearn import metrics
from support import WORRYING, lines

from monitor.evaluation import figures, timelines
from monitor.training import calibration

CHORES = "We repainted the fence and moved the shed."


def test_the_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.3
    scores = np.round(np.clip(rng.normal(0.35 + 0.3 * truth, 0.2), 0, 1), 2)
    found = {one.figure: one for one in figures.bootstrap("all", figures.yes_or_no(truth, scores), range(400))}
    expected = metrics.precision_recall_fscore_support(truth, scores >= 0.5, average="binary")[:3]
    assert [found[name].value for name in ("precision", "recall", "F1")] == pytest.approx(expected)
    assert found["AUC"].value == pytest.approx(metrics.roc_auc_score(truth, scores))
    cut = np.sort(scores[~truth])[::-1][int((~truth).sum() * 0.05)]
    assert found["recall at 50 false flags in 1,000"].value == pytest.approx((scores[truth] > cut).mean())
    assert "recall at 1 false flags in 1,000" not in found
    assert all(one.low <= one.value <= one.high for one in found.values())


def test_one_persons_repeats_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    truth, scores = rng.random(60) < 0.5, rng.random(60)
    once, tenfold = (
        next(figures.bootstrap("all", figures.yes_or_no(truth.repeat(n), scores.repeat(n)), np.arange(60).repeat(n)))
        for n in (1, 10)
    )
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


def test_emotions_are_averaged_over_the_classes():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(3, size=200), rng.random((200, 3))
    found = figures.measure_of(labels[:, None] == np.arange(3), scores)(np.ones(200))
    assert found["F1"] == pytest.approx(metrics.f1_score(labels, scores.argmax(1), average="macro"))
    assert found["accuracy"] == pytest.approx((labels == scores.argmax(1)).mean())


def test_depression_is_first_seen_once_there_are_enough_posts():
    assert timelines.follow("depression", timelines.simulated_times(6), [0.9] * 6) == timelines.Timeline(3, 1, 2)


def test_an_unsure_model_is_calibrated_to_the_budget_for_months():
    ordinary = np.random.default_rng(0).normal(0, 0.3, 3000).astype(np.float32)
    offset = calibration.compute_offset("depression", ordinary)
    assert offset < -calibration.cut_off(ordinary, 0.01)
    assert calibration.alerted("depression", 1 / (1 + np.exp(-ordinary - offset))) <= calibration.DEPRESSION_BUDGET


@pytest.mark.parametrize(("timed", "delay", "false_rate"), [(True, 6, 0.5), (False, 3, 1)])
def test_people_are_followed_day_by_day(cli, tmp_path, timed, delay, false_rate):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    rows = [
        {"person": person, "label": label, "text": WORRYING if day == worrying else CHORES}
        | ({"created_utc": (start + timedelta(days=day)).isoformat()} if timed else {})
        for person, label, worrying in (("ash", "ideation", 6), ("elm", "none", 9), ("oak", "none", None))
        for day in range(30)
    ]
    options = ["--task", "suicide", "--data", write_lines(tmp_path / "people.jsonl", rows), "--format", "jsonl"]
    result = cli("models", "evaluate", *options, "--output", tmp_path / "plots")
    found = {(row["group"], row["figure"]): row["value"] for row in lines(result.stdout)}
    assert found["people at risk", "median days to the first alert"] == delay
    assert found["other people", "false alerts per person-month"] == false_rate
    assert found["all posts", "precision"] == found["50 to 199 characters", "precision"] == 0.5
    assert ("simulated" in result.stderr) != timed
    for name in ("precision-recall.png", "calibration.png"):
        assert (tmp_path / "plots" / name).read_bytes().startswith(b"\x89PNG")


def test_a_task_that_the_model_lacks_is_named(cli, tmp_path):
    result = cli("models", "evaluate", "--task", "polarity", "--data", tmp_path / "a.jsonl", code=1)
    assert "suicide, depression, emotion" in result.stderr
