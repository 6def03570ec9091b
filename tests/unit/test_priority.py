from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import START

from monitor import words
from monitor.models.score import Score
from monitor.risk.assessment import assess
from monitor.risk.fusion import Signal
from monitor.risk.priority import get_default_priority, get_highest_priority, get_priority
from monitor.risk.rules import ACUTE_LABEL, BUILT_IN, PRIORITIES, RISK_DEFINITIONS, Override, Rulebook
from monitor.store.overview import Overview

probabilities = st.sampled_from([0.3, 0.5, 0.9]) | st.floats(0, 1)
optional_probabilities = st.none() | probabilities


def create_rule(default, user=None):
    overrides = [Override("default", "", "suicide", default), Override("user", "ash", "suicide", user or {})]
    return Rulebook(overrides).rule("suicide", user="ash")


@pytest.mark.parametrize(
    ("suicide", "acute", "self_harm", "reduced", "expected"),
    [
        (0.29, 0.49, 0.29, False, None),
        (0.3, 0, 0, False, "same-day"),
        (0.89, 0, 0, False, "same-day"),
        (0.9, 0, 0, False, "urgent"),
        (0, 0.5, 0, False, "urgent"),
        (0, 0, 1, False, "same-day"),
        (0.49, None, None, False, "same-day"),
        (0.5, None, None, False, "urgent"),
        (0.5, 0, 0, True, "urgent"),
    ],
)
def test_default_priority(suicide, acute, self_harm, reduced, expected):
    assert get_default_priority(suicide, acute, self_harm, reduced) == expected


@given(probabilities, optional_probabilities, probabilities, st.booleans())
def test_prediction_agrees_with_assessment(suicide, acute, self_harm, reduced):
    findings = [
        assess(risk, [Signal(1, 1, START, probability, 0, acute, reduced)], BUILT_IN[risk], START).finding
        for risk, probability in (("suicide", suicide), ("self-harm", self_harm))
    ]
    expected = get_highest_priority(finding and finding.priority for finding in findings)
    assert get_default_priority(suicide, acute, self_harm, reduced) == expected


@pytest.mark.parametrize(
    ("default", "user", "suicide", "acute", "expected"),
    [
        ({"all_urgent": True}, {}, 0.3, 0, "urgent"),
        ({"threshold": 0.2}, {}, 0.2, 0, "same-day"),
        ({"threshold": 0.8}, {}, 0.79, 0.79, None),
        ({"threshold": 0.8}, {}, 0, 0.8, "urgent"),
        ({"threshold": 0.95}, {}, 0.92, 0, None),
        ({"threshold": 0.8, "same_day_threshold": 0.4}, {}, 0.4, 0, "same-day"),
        ({"same_day_threshold": 0.6}, {}, 0.55, 0, None),
        ({"urgent_threshold": 0.7}, {}, 0.7, 0, "urgent"),
        ({"same_day_threshold": 0.2}, {"threshold": 0.8}, 0.7, 0, None),
        ({"same_day_threshold": 0.4}, {"threshold": 0.2}, 0.2, 0, "same-day"),
        ({"threshold": 0.8}, {"threshold": 0.5}, 0.3, 0, "same-day"),
    ],
)
def test_settings_decide_the_priority(default, user, suicide, acute, expected):
    assert get_priority("suicide", create_rule(default, user), suicide, acute) == expected


@given(st.floats(0.01, 1), probabilities, optional_probabilities, st.booleans())
def test_without_grading_the_threshold_is_urgent_and_a_raised_one_adds_no_same_day(threshold, suicide, acute, reduced):
    priority = get_priority("suicide", create_rule({"grading": False, "threshold": threshold}), suicide, acute, reduced)
    assert priority == "urgent" or suicide < threshold
    assert priority != "same-day" or threshold <= 0.5


def test_sum_fusion_bounds_the_priority():
    signals = [Signal(1, 1, START, 0.8), Signal(2, 1, START, 0.0)]
    assert assess("suicide", signals, replace(BUILT_IN["suicide"], fusion="sum"), START).finding.priority == "same-day"


def test_each_risk_has_its_score_fields_and_its_translation():
    definitions = RISK_DEFINITIONS.values()
    columns = [definition.column for definition in definitions]
    expected_fields = {column + suffix for column in columns for suffix in ("", "_hits", "_start", "_end")}
    assert expected_fields <= {field.name for field in fields(Score)}
    assert [field.name for field in fields(Overview) if field.name in columns] == columns
    assert {ACUTE_LABEL, *PRIORITIES, *(definition.label for definition in definitions)} <= set(words.chinese())
