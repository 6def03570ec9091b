"""The risk rule, whatever the order in which posts arrive and however often."""

import tempfile
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from faults import cohort
from hypothesis import given, settings
from hypothesis import strategies as st
from support import START, Clinic

from monitor.risk.assessment import Review, assess
from monitor.risk.fusion import Signal
from monitor.risk.rules import BUILT_IN, Rule
from monitor.settings import Settings
from monitor.sources.post import Post
from monitor.store.database import Database

# Few values, so that ties are common. The ages lie on both sides of the window's and the late review's edges.
probabilities = st.sampled_from([0.0, 0.25, 0.5, 1.0]) | st.floats(0, 1)
times = st.sampled_from([0, 1, 30, 31, 90, 91]).map(lambda days: START - timedelta(days=days))
signals = st.lists(st.tuples(times, probabilities, st.integers(0, 2)), max_size=20).map(
    lambda drawn: [Signal(n, 1, *values) for n, values in enumerate(drawn, 1)]
)
rules = st.builds(
    Rule,
    threshold=st.floats(0.01, 1),
    top_k=st.integers(1, 10),
    min_posts=st.integers(1, 6),
    beta=st.floats(0, 1),
    ranking=st.sampled_from(["probability", "lexicon"]),
    window_days=st.integers(1, 90),
)
risks = st.sampled_from(list(BUILT_IN))


def verdict(result):
    finding = result.finding and (result.finding.priority, result.finding.fusion.score, set(result.finding.evidence))
    return result.posts, result.fusion and result.fusion.score, result.week_before, finding


@given(risks, signals, rules, st.data())
def test_no_order_changes_an_assessment_under_any_rule(risk, posts, rule, data):
    reviewed = data.draw(st.dictionaries(st.tuples(st.integers(1, 20), st.just(1)), st.builds(Review)))
    one, other = (
        verdict(assess(risk, order, rule, START, reviewed=reviewed))
        for order in (posts, data.draw(st.permutations(posts)))
    )
    assert one == other


@given(signals, st.lists(times, max_size=5), st.booleans())
def test_nothing_around_a_suicidal_post_hides_it(others, unscored, importing):
    post = Signal(99, 1, START, BUILT_IN["suicide"].threshold)
    result = assess("suicide", [*others, post], BUILT_IN["suicide"], START, unscored=unscored, importing=importing)
    assert (result.finding.priority, post in result.finding.evidence) == ("urgent", True)


@given(risks, signals, rules, st.booleans())
def test_posts_that_were_reviewed_open_no_second_alert(risk, posts, rule, false_alarm):
    finding = assess(risk, posts, rule, START).finding
    reviewed = {(post.post, post.revision): Review(false_alarm) for post in (finding.evidence if finding else ())}
    assert not assess(risk, posts, rule, START, reviewed=reviewed).finding


@given(risks, signals, rules, st.floats(0.01, 1))
def test_a_lower_threshold_loses_no_alert(risk, posts, rule, share):
    lower = replace(rule, threshold=rule.threshold * share)
    assert assess(risk, posts, lower, START).finding or not assess(risk, posts, rule, START).finding


@settings(max_examples=8)
@given(st.lists(st.tuples(times, probabilities, probabilities), min_size=1, max_size=12), st.data())
def test_any_arrival_with_any_repeats_gives_the_same_scores_and_alerts(drawn, data):
    posts = [Post("reddit", f"t1_{n}", "ash", at, f"s={s} d={d}") for n, (at, s, d) in enumerate(drawn)]
    arrivals = data.draw(st.permutations(posts + data.draw(st.lists(st.sampled_from(posts), max_size=6))))
    with tempfile.TemporaryDirectory() as folder, closing(Database(chosen := Settings(home=Path(folder)))) as database:
        clinic = Clinic(database, chosen)
        clinic.enrol()
        intake = clinic.intake()
        for post in arrivals:
            intake.take([post], "test")
            for step in data.draw(st.lists(st.sampled_from([intake.flush, clinic.score, clinic.assess]), max_size=3)):
                step()
        intake.finish()
        clinic.run()
        expected = cohort.undisturbed(Path(folder, "at once"), posts, START)
        assert cohort.outcome(clinic) == expected
        clinic.ingest(*arrivals)
        clinic.run()
        assert cohort.outcome(clinic) == expected
