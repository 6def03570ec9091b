"""From what the network and the n-grams say about passages to one logit per post."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.models.description import PEAK_OUTPUTS, Calibration
from monitor.models.windows import Floats, Tokens

PENALISED_WINDOWS = 3  # beyond this, length costs nothing more


def compute_sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


@dataclass(frozen=True)
class Evidence:
    """Logits by class, for every post's windows in order, and then for one sentence of each suspect post."""

    network: dict[str, Floats]
    ngrams: dict[str, Floats]
    windows: Tokens  # how many each post has
    suspects: list[int]

    def _mixed(self, name: str, mix: Calibration) -> Floats:
        return mix.network * self.network[name] + mix.ngrams * self.ngrams.get(name, np.zeros(1, np.float32))

    def logits(self, name: str, mix: Calibration) -> Floats:
        passages = self._mixed(name, mix) + mix.offset
        if mix.mood:  # words about dying weigh more from someone in despair than in a joke or a story
            passages += mix.mood * self._mixed("depression", mix)
        windows, sentences = np.split(passages, [self.windows.sum()])
        starts = self.windows.cumsum() - self.windows
        if name not in PEAK_OUTPUTS:  # a mood describes the post as a whole
            means: Floats = (np.add.reduceat(windows, starts) / self.windows).astype(np.float32)
            return means
        # One passage makes a post suicidal. But more windows are more chances of a false flag, and a sentence out of
        # its context has to be clearer than a window.
        posts: Floats = np.maximum.reduceat(windows, starts)
        posts -= mix.length_penalty * np.log(np.minimum(self.windows, PENALISED_WINDOWS))
        posts[self.suspects] = np.maximum(posts[self.suspects], sentences - mix.sentence_margin)
        return posts

    def probabilities(self, calibrations: Mapping[str, Calibration]) -> dict[str, NDArray[np.float64]]:
        """class -> [posts]"""
        logits = {name: self.logits(name, calibrations.get(name, Calibration())) for name in self.network}
        return {name: compute_sigmoid(values) for name, values in logits.items()}
