"""Figures with bootstrap intervals. People are drawn whole, since one person's posts are alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]
Measure = Callable[[Values], dict[str, float]]  # from each item's weight; NaN for what cannot be told

RESAMPLES = 500
THRESHOLD = 0.5
FALSE_FLAG_RATES = (0.001, 0.005, 0.01, 0.05)


@dataclass(frozen=True, slots=True)
class Figure:
    group: str
    count: int
    figure: str
    value: float
    low: float  # of the 95% interval
    high: float


def share(part: Values | float, whole: Values | float) -> float:
    return float(part / whole) if whole else np.nan


def bootstrap(group: str, measure: Measure, owners: Sequence[object]) -> Iterator[Figure]:
    """`owners` has the person of each item."""
    numbers: dict[object, int] = {}
    people, rng = np.array([numbers.setdefault(owner, len(numbers)) for owner in owners]), np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(len(numbers), size=len(numbers)), minlength=len(numbers)) for _ in range(RESAMPLES)
    )
    resampled = [measure(times[people].astype(float)) for times in draws]
    for name, value in measure(np.ones(len(people))).items():
        if not np.isnan(value):
            low, high = np.nanquantile([sample[name] for sample in resampled], [0.025, 0.975])
            yield Figure(group, len(people), name, value, float(low), float(high))


def _decisions(truth: Flags, flagged: Flags, weights: Values) -> dict[str, float]:
    hits, flags, cases = weights @ (truth & flagged), weights @ flagged, weights @ truth
    f1 = share(2 * hits, flags + cases) if cases else np.nan
    return {"precision": share(hits, flags) if cases else np.nan, "recall": share(hits, cases), "F1": f1}


def _ranking(truth: Flags, scores: Values, weights: Values, rates: Sequence[float]) -> dict[str, float]:
    names = {f"recall at {1000 * rate:g} false flags in 1,000": rate for rate in rates}
    if not (weights @ truth and weights @ ~truth):
        return dict.fromkeys(["AUC", *names], np.nan)
    false, true, _ = roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    recalls = {name: float(true[false <= rate + 1e-12].max()) for name, rate in names.items()}
    return {"AUC": float(auc(false, true))} | recalls


def yes_or_no(truth: Flags, scores: Values) -> Measure:
    """A rate of false flags is left out if the posts are too few to show even one."""
    flagged, rates = scores >= THRESHOLD, [rate for rate in FALSE_FLAG_RATES if rate * (~truth).sum() >= 1]

    def measure(weights: Values) -> dict[str, float]:
        overall = {"accuracy": share(weights @ (flagged == truth), weights.sum())}
        overall["false flags"] = share(weights @ (flagged & ~truth), weights @ ~truth)
        return _decisions(truth, flagged, weights) | overall | _ranking(truth, scores, weights, rates)

    return measure


def one_of_many(truth: Flags, scores: Values) -> Measure:
    """Both are [posts, classes]. Each figure but accuracy is the mean over the classes that occur."""
    chosen = scores.argmax(1)[:, None] == np.arange(scores.shape[1])

    def measure(weights: Values) -> dict[str, float]:
        each = [
            _decisions(truth[:, n], chosen[:, n], weights) | _ranking(truth[:, n], scores[:, n], weights, ())
            for n in np.flatnonzero(weights @ truth)
        ]
        means = {name: float(np.nan_to_num([one[name] for one in each]).mean()) for name in each[0]}
        means["AUC"] = means["AUC"] if len(each) > 1 else np.nan
        return means | {"accuracy": share(weights @ (truth & chosen).any(1), weights.sum())}

    return measure


def measure_of(truth: Flags, scores: Values) -> Measure:
    """Both are [posts, classes], with one class for a yes or no."""
    return one_of_many(truth, scores) if truth.shape[1] > 1 else yes_or_no(truth[:, 0], scores[:, 0])
