"""Weighs the two kinds of evidence and places the threshold, on held-out posts."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from monitor.errors import InputError
from monitor.models.description import Calibration, Description, Language
from monitor.models.evidence import Evidence
from monitor.models.windows import Floats
from monitor.risk.assessment import assess
from monitor.risk.fusion import Signal
from monitor.risk.rules import BUILT_IN, Risk
from monitor.training.labelled import HELD_OUT, LEAST_ORDINARY, Example

Values = NDArray[np.float64]

# The share of ordinary posts that score above 0.5. At 60 posts a month, suicide's is 5 false alerts in 100 months.
FALSE_FLAG_RATES: dict[Risk, float] = {"suicide": 0.00085, "depression": 0.01}
# Chosen on held-out posts. Calibration scales them all alike.
MIXES: dict[tuple[Language, str], dict[str, float]] = {
    ("en", "suicide"): {"ngrams": 0.5, "length_penalty": 1.5, "sentence_margin": 6.0},
    ("zh", "suicide"): {"ngrams": 0.5, "length_penalty": 1.2, "sentence_margin": 5.0},
    ("en", "depression"): {"ngrams": 3.0},
    ("zh", "depression"): {"ngrams": 0.5},
}
# More would catch more, but would make an urgent alert of too many depressed posts that state no wish to die.
MOODS = {"en": 0.45, "zh": 0.15}
TAIL = 0.01
LEAST_PER_CLASS = 10
MONTHS, POSTS_A_MONTH = 5000, 60
AT_RISK_POSTS = {"suicide": 1, "depression": 12}
DEPRESSION_BUDGET = 0.02  # false alerts a month


def cut_off(ordinary: Floats, rate: float) -> float:
    """The logit that at most `rate` of ordinary posts exceed. A few posts would decide a rate as low as suicide's, so
    it is also read from an exponential fitted to the whole tail, and the higher one counts."""
    start = np.quantile(ordinary, 1 - TAIL)
    fitted = start + (ordinary[ordinary >= start] - start).mean() * np.log(TAIL / rate)
    return float(np.maximum(fitted, np.quantile(ordinary, 1 - rate)))


def alerted(risk: Risk, ordinary: Values, at_risk: Values | None = None) -> float:
    """The share of simulated months that end above the default threshold."""
    now, rule, rng = datetime.now(UTC), BUILT_IN[risk], np.random.default_rng(0)
    months = rng.choice(ordinary, (MONTHS, POSTS_A_MONTH))
    if at_risk is not None:
        months[:, : AT_RISK_POSTS[risk]] = rng.choice(at_risk, (MONTHS, AT_RISK_POSTS[risk]))
    signals = (
        [Signal(n, 1, now - timedelta(hours=n), value) for n, value in enumerate(month)] for month in months.tolist()
    )
    return sum(bool(assess(risk, month, rule, now).finding) for month in signals) / MONTHS


def compute_offset(risk: Risk, ordinary: Floats) -> float:
    """Depression is judged by a mean of probabilities, which an unsure model lifts for everyone. So the offset falls
    until well people's months keep to the budget too."""
    offset = -cut_off(ordinary, FALSE_FLAG_RATES[risk])
    while risk == "depression" and alerted(risk, expit(ordinary + offset)) > DEPRESSION_BUDGET:
        offset -= 0.2
    return offset


def require_enough(held_out: Sequence[Example], risk: str) -> None:
    if (count := sum(post.targets[risk] == 1 for post in held_out)) < LEAST_PER_CLASS:
        raise InputError(
            f"Calibration needs {LEAST_PER_CLASS} held-out posts at risk, and there are {count}. "
            f"Give at least {ceil(LEAST_PER_CLASS / HELD_OUT)} posts at risk, by at least {ceil(1 / HELD_OUT)} people."
        )


def calibrate(about: Description, held_out: Sequence[Example], evidence: Evidence | None) -> dict[str, Calibration]:
    """A class with too few held-out posts, or no better than chance on them, is left to the network alone."""
    found = {name: Calibration() for name in about.classes if ":" not in name}
    if not evidence:
        return found
    ordinary = np.array([post.ordinary for post in held_out])
    for name in found:
        mix = {"network": 1.0} | (MIXES.get((about.language, name), {"ngrams": 2.0}) if evidence.ngrams else {})
        mood = MOODS[about.language] if name == "suicide" and "depression" in found else 0.0
        mixed = evidence.logits(name, Calibration(**mix, mood=mood))
        target = np.array([post.targets.get(name, np.nan) for post in held_out])
        yes, no = target >= 0.9, target <= 0.1
        if min(yes.sum(), no.sum()) < LEAST_PER_CLASS:
            continue
        platt = LogisticRegression().fit(mixed[yes | no, None], yes[yes | no])
        slope, offset, rate = float(platt.coef_[0, 0]), float(platt.intercept_[0]), None
        if slope <= 0:
            found[name] = Calibration(recall=0)
            continue
        if name in FALSE_FLAG_RATES and ordinary.sum() >= LEAST_ORDINARY:
            offset, rate = compute_offset(name, slope * mixed[ordinary]), FALSE_FLAG_RATES[name]
        recall = round(float(np.mean(slope * mixed[yes] + offset > 0)), 3)
        found[name] = Calibration(
            **{key: slope * value for key, value in mix.items()},
            mood=mood,
            offset=offset,
            false_flag_rate=rate,
            recall=recall,
        )
    return found
