"""Sets a cascade's gates, and maps its logits to the default thresholds, on held-out posts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from monitor.errors import ModelError
from monitor.models.cascade import compute_probabilities
from monitor.models.cascade_model import CascadeModel, create_input
from monitor.models.description import Calibration, Language, OutputPolicy, SecondStageConfig
from monitor.models.windows import Floats
from monitor.risk.rules import ACUTE_THRESHOLD, SAME_DAY_THRESHOLD, SUICIDE_THRESHOLD, URGENT_THRESHOLD
from monitor.training.calibration import compute_offset, cut_off
from monitor.training.cascade.distillation import TEMPERATURE
from monitor.training.cascade.validation import ValidationSet, create_validation_set
from monitor.training.labelled import Example

Anchors = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class OutputTuning:
    """The values that were chosen on held-out posts."""

    pass_rate: float  # the share of ordinary segments that reach the gate
    ngram_weight: float
    second_weight: float
    length_penalty: float = 0.0
    # For each threshold, the share of ordinary posts that may reach it.
    false_rates: tuple[tuple[float, float], ...] = ()


_SUICIDE_THRESHOLDS = (SAME_DAY_THRESHOLD, SUICIDE_THRESHOLD, URGENT_THRESHOLD)
# English rates are lower, since most of its held-out ordinary posts are short comments and long posts flag more often.
TUNING: dict[Language, dict[str, OutputTuning]] = {
    "en": {
        "suicide": OutputTuning(
            0.03, 0.8, 0.65, 0.5, tuple(zip(_SUICIDE_THRESHOLDS, (0.0012, 0.0008, 0.0004), strict=True))
        ),
        "acute": OutputTuning(0.01, 0.8, 0.65, 1.5, ((ACUTE_THRESHOLD, 0.0003),)),
        "self_harm": OutputTuning(0.004, 0.8, 0.65, 1.0, ((SAME_DAY_THRESHOLD, 0.0003),)),
        "depression": OutputTuning(0.015, 1.2, 0.7),
    },
    "zh": {
        "suicide": OutputTuning(
            0.05, 0.6, 0.55, 0.0, tuple(zip(_SUICIDE_THRESHOLDS, (0.002, 0.0012, 0.0004), strict=True))
        ),
        "acute": OutputTuning(0.015, 0.6, 0.55, 0.5, ((ACUTE_THRESHOLD, 0.0007),)),
        "self_harm": OutputTuning(0.005, 0.6, 0.55, 0.5, ((SAME_DAY_THRESHOLD, 0.0001),)),
        "depression": OutputTuning(0.02, 1.2, 0.7),
    },
}
DEPRESSION_SLOPE, ANCHOR_RANGE = 1.0, 10.0


@dataclass(frozen=True)
class ValidationResult:
    validation: ValidationSet
    probabilities: dict[str, NDArray[np.float64]]  # output -> [posts]
    is_passed: NDArray[np.bool_]  # whether the second stage scored any segment of each post


def get_first_stage_weights(language: Language) -> dict[str, Calibration]:
    return {
        output: Calibration(network=TEMPERATURE, ngrams=tuning.ngram_weight)
        for output, tuning in TUNING[language].items()
    }


def _fit_anchors(output: str, tuning: OutputTuning, logits: Floats, validation: ValidationSet) -> Anchors:
    ordinary = logits[validation.is_ordinary]
    if output == "depression":
        offset = compute_offset("depression", DEPRESSION_SLOPE * ordinary)
        return tuple(((x - offset) / DEPRESSION_SLOPE, float(expit(x))) for x in (-ANCHOR_RANGE, ANCHOR_RANGE))
    return tuple((cut_off(ordinary, rate), threshold) for threshold, rate in tuning.false_rates)


def calibrate_cascade(cascade: CascadeModel, held_out: Sequence[Example]) -> tuple[SecondStageConfig, ValidationResult]:
    """Return the calibrated config, which `cascade` is left with, and how it scores the held-out posts."""
    language, validation = cascade.description.language, create_validation_set(held_out)
    inputs, tunings = [create_input(post.text, post.text, language) for post in validation.posts], TUNING[language]
    first_only = cascade.compute_logits(inputs, ())[0]
    is_ordinary = np.repeat(validation.is_ordinary, first_only.segment_counts)
    policies = {
        output: OutputPolicy(
            gate=float(np.quantile(first_only.first[output][is_ordinary], 1 - tunings[output].pass_rate)),
            second_weight=tunings[output].second_weight,
            length_penalty=tunings[output].length_penalty,
        )
        for output in cascade.config.policies
    }
    cascade.config = cascade.config.model_copy(update={"policies": policies})
    logits, _, is_passed = cascade.compute_logits(inputs, policies)
    if cascade.failure:
        raise ModelError(f"Cannot calibrate without the second stage. {cascade.failure}")
    probabilities = {}
    for output, policy in policies.items():
        pooled, reduced = (stages.pool_segments(output, policy) for stages in (logits, first_only))
        anchors, reduced_anchors = (_fit_anchors(output, tunings[output], x, validation) for x in (pooled, reduced))
        policies[output] = policy.model_copy(update={"anchors": anchors, "reduced_anchors": reduced_anchors})
        probabilities[output] = compute_probabilities(pooled, anchors)
    return cascade.config, ValidationResult(validation, probabilities, logits.flag_posts(is_passed))
