"""Fits the n-gram model."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.linear_model import LogisticRegression

from monitor.models.ngrams import BUCKETS, Ngrams, features, hashed
from monitor.models.windows import Floats, Tokens

PENALTY = 0.1  # of the L2 norm


def fit_ngrams(windows: Sequence[Tokens], targets: dict[str, Floats]) -> Ngrams:
    """Targets are probabilities, or NaN where unknown."""
    counts = np.bincount(hashed(windows)[1], minlength=BUCKETS)
    idf = (np.log((1 + len(windows)) / (1 + counts)) + 1).astype(np.float32)
    rows, buckets, values = features(windows, idf)
    matrix = csr_array((values, (rows.astype(np.int32), buckets.astype(np.int32))), shape=(len(windows), BUCKETS))
    weights = {}
    for name, target in targets.items():
        # A soft target is a positive row and a negative one, each with its share of the weight.
        yes, no = np.flatnonzero(target > 0), np.flatnonzero(target < 1)
        # Scaled by their naive Bayes ratio, n-grams that take a side are penalised less (after Wang and Manning 2012).
        present = matrix.sign().T
        among_yes, among_no = present[:, yes] @ target[yes], present[:, no] @ (1 - target[no])
        ratio = np.log((among_yes * among_no.sum() / among_yes.sum() + 3) / (among_no + 3))
        scale = np.sqrt(np.abs(ratio)) + 0.2
        regression = LogisticRegression(alpha=PENALTY, solver="newton-cg", tol=1e-5)
        regression.fit(
            csr_array(vstack([matrix[yes], matrix[no]]) * scale),
            np.repeat([1, 0], [len(yes), len(no)]),
            np.r_[target[yes], 1 - target[no]],
        )
        weights[name] = (regression.coef_[0] * scale).astype(np.float32)
    return Ngrams(idf, weights)
