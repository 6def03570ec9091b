from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import START

from monitor.risk.assessment import assess
from monitor.risk.fusion import Signal, fuse
from monitor.risk.rules import BUILT_IN, Override, Rulebook

SUICIDE, DEPRESSION = BUILT_IN["suicide"], BUILT_IN["depression"]
RISKS = list(BUILT_IN)
probabilities = st.lists(st.floats(0, 1), min_size=1, max_size=40)


def signals(*values, days=1, hits=()):
    return [
        Signal(n, 1, START - timedelta(days=days, seconds=n), value, hits[n] if hits else 0)
        for n, value in enumerate(values)
    ]


def test_sum_fusion_follows_its_formula():
    fusion = fuse(signals(0.9, 0.7, 0.2, 0.2), replace(DEPRESSION, top_k=2))
    assert (fusion.global_part, fusion.local_part, fusion.score) == pytest.approx((0.5, 0.8, 0.6 * 0.5 + 0.4 * 0.8))


def test_lexicon_ranking_picks_the_posts_with_most_hits():
    posts, rule = signals(0.9, 0.3, 0.6, hits=(0, 5, 0)), replace(SUICIDE, top_k=1, ranking="lexicon")
    assert fuse(posts, rule).local_part == 0.3
    assert fuse(posts, rule).score == pytest.approx(0.6)  # the mean is then the higher part
    assert fuse(posts, replace(rule, ranking="probability")).score == 0.9


@pytest.mark.parametrize("others", [0, 499])
def test_one_suicidal_post_is_enough(others):
    finding = assess("suicide", signals(0.95, *[0.0] * others), SUICIDE, START).finding
    assert (finding.priority, [signal.probability for signal in finding.evidence]) == ("urgent", [0.95])


@pytest.mark.parametrize(("days", "priority"), [(29, "urgent"), (31, "routine"), (89, "routine"), (91, None)])
def test_a_late_suicidal_post_opens_a_routine_review(days, priority):
    finding = assess("suicide", signals(0.95, days=days), SUICIDE, START).finding
    assert (finding and finding.priority) == priority


def test_depression_needs_a_few_posts():
    assert not assess("depression", signals(1.0, 1.0), DEPRESSION, START).finding
    assert not assess("depression", signals(1.0, 0, 0, 0, 0), DEPRESSION, START).finding
    assert assess("depression", signals(1.0, 1.0, 1.0, 0, 0), DEPRESSION, START).finding


def test_no_posts_is_unknown_not_low():
    assert assess("depression", signals(0.1, days=40), DEPRESSION, START).fusion is None


@given(probabilities, st.sampled_from(RISKS), st.randoms(use_true_random=False))
def test_order_does_not_matter(values, risk, rng):
    posts = signals(*values)
    one, other = (assess(risk, order, BUILT_IN[risk], START) for order in (posts, rng.sample(posts, len(posts))))
    assert one.fusion == other.fusion
    assert set(one.finding.evidence if one.finding else ()) == set(other.finding.evidence if other.finding else ())


@given(probabilities, st.sampled_from(["sum", "max"]), st.integers(0, 40))
def test_an_early_suicide_alert_is_one_that_all_the_scores_confirm(values, fusion, scored):
    posts, rule = signals(*values), replace(SUICIDE, fusion=fusion)
    early = assess("suicide", posts[:scored], rule, START, unscored=[post.created_at for post in posts[scored:]])
    assert not early.finding or assess("suicide", posts, rule, START).finding


@given(probabilities, st.sampled_from(RISKS))
def test_a_score_lies_between_the_mean_and_the_top_post_and_an_alert_has_evidence(values, risk):
    result = assess(risk, signals(*values), BUILT_IN[risk], START)
    assert result.fusion.global_part - 1e-9 <= result.fusion.score <= max(values) + 1e-9
    assert not result.finding or result.finding.evidence


def test_each_setting_comes_from_the_narrowest_scope():
    book = Rulebook(
        [
            Override("user", "ash", "suicide", {"threshold": 0.2}),
            Override("cohort", "ward", "suicide", {"threshold": 0.3, "window_days": 10}),
            Override("default", "", "suicide", {"threshold": 0.4, "top_k": 3}),
        ]
    )
    assert book.rule("suicide", "ward", "ash") == replace(
        SUICIDE, threshold=0.2, same_day_threshold=0.2, window_days=10, top_k=3
    )
    assert book.rule("suicide", "ward", "elm").threshold == 0.3
    assert book.rule("suicide", None, "ward").threshold == 0.4
    assert book.rule("depression", "ward", "ash") == DEPRESSION
