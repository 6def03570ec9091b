"""The cascade's policy, as pure functions of logits: which segments pass, and how they make a post's probability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.models.description import PEAK_OUTPUTS, OutputPolicy
from monitor.models.evidence import PENALISED_WINDOWS, compute_sigmoid
from monitor.models.windows import Floats, Tokens

Flags = NDArray[np.bool_]
Logits = Mapping[str, Floats]  # output -> [segments]


@dataclass(frozen=True)
class SegmentLogits:
    """Both stages' logits for the segments of several posts, in order."""

    first: Logits
    second: Logits  # NaN for a segment that the second stage did not score
    segment_counts: Tokens  # [posts]

    @property
    def starts(self) -> Tokens:
        return self.segment_counts.cumsum() - self.segment_counts

    def flag_posts(self, segment_flags: Flags) -> Flags:
        """Return whether each post has a flagged segment."""
        return np.logical_or.reduceat(segment_flags, self.starts)

    def average_segments(self, logits: Floats) -> Floats:
        means: Floats = (np.add.reduceat(logits, self.starts) / self.segment_counts).astype(np.float32)
        return means

    def combine_stages(self, output: str, policy: OutputPolicy) -> Floats:
        """Return a logit per segment. A weighted mean catches more than a second stage that overrides the first."""
        first, second = self.first[output], self.second[output]
        return np.where(np.isnan(second), first, first + policy.second_weight * (second - first))

    def pool_segments(self, output: str, policy: OutputPolicy) -> Floats:
        """Return a logit per post: the highest segment's for a peak output, and otherwise the mean."""
        logits = self.combine_stages(output, policy)
        if output not in PEAK_OUTPUTS:
            return self.average_segments(logits)
        penalties = policy.length_penalty * np.log(np.minimum(self.segment_counts, PENALISED_WINDOWS))
        return (np.maximum.reduceat(logits, self.starts) - penalties).astype(np.float32)

    def find_strongest_segments(self, output: str, policy: OutputPolicy) -> Tokens:
        """Return the index of each post's highest segment, among all segments."""
        owners = np.repeat(np.arange(len(self.segment_counts)), self.segment_counts)
        return np.lexsort((-self.combine_stages(output, policy), owners))[self.starts]


def select_segments(first: Logits, policies: Mapping[str, OutputPolicy]) -> Flags:
    """Return whether each segment reaches the gate of any output."""
    return np.any([first[output] >= policy.gate for output, policy in policies.items()], axis=0)


def compute_probabilities(logits: Floats, anchors: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
    """Map each anchor's logit to its probability, linearly in log-odds between anchors and with slope 1 beyond them."""
    inputs, probabilities = np.array(anchors).T
    shifts = np.log(probabilities / (1 - probabilities)) - inputs
    return compute_sigmoid(logits + np.interp(logits, inputs, shifts))
