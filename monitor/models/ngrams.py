"""Lexical evidence: a linear model over the TF-IDF of hashed tokens and pairs of tokens.

It fails on other posts than the network does. Hashing keeps phrases of the training posts out of the model folder.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.models.windows import Floats, Tokens

BITS, LONGEST = 19, 2
BUCKETS = 1 << BITS
DAMPING = 800  # about five tokens' worth, so that a lone word is not blown up to the weight of a whole post
MIXER = np.uint64(0x9E3779B97F4A7C15)


def hashed(windows: Sequence[Tokens]) -> tuple[Tokens, Tokens]:
    """(window, bucket) for each distinct n-gram of each window."""
    tokens = np.concatenate(windows).astype(np.uint64)
    owner = np.repeat(np.arange(len(windows)), [len(window) for window in windows])
    state, keys = np.zeros_like(tokens), []
    for back in range(LONGEST):
        count = max(len(tokens) - back, 0)
        state = ((state[:count] ^ (state[:count] >> np.uint64(29))) + tokens[back:]) * MIXER
        bucket = (state >> np.uint64(64 - BITS)).astype(np.int64)
        keys.append((owner[:count] << BITS | bucket)[owner[:count] == owner[back:]])
    ordered = np.sort(np.concatenate(keys))
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    return distinct >> BITS, distinct & (BUCKETS - 1)


def features(windows: Sequence[Tokens], idf: Floats) -> tuple[Tokens, Tokens, Floats]:
    """(window, bucket, value), with each window's values scaled to nearly unit length."""
    rows, buckets = hashed(windows)
    values = idf[buckets]
    norms = np.sqrt(np.bincount(rows, values**2, len(windows)) + DAMPING)
    return rows, buckets, (values / norms[rows]).astype(np.float32)


@dataclass(frozen=True)
class Ngrams:
    idf: Floats  # [BUCKETS]
    weights: dict[str, Floats]  # class -> [BUCKETS]

    def logits(self, windows: Sequence[Tokens]) -> dict[str, Floats]:
        """class -> [windows], without an intercept: the calibration's offset holds it."""
        rows, buckets, values = features(windows, self.idf)
        return {
            name: np.bincount(rows, values * weights[buckets], len(windows)).astype(np.float32)
            for name, weights in self.weights.items()
        }
