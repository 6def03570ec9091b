"""Fuses the probabilities of a user's posts into one score."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from monitor.risk.rules import Rule

_RANKS = {
    "probability": attrgetter("probability", "created_at"),
    "lexicon": attrgetter("hits", "probability", "created_at"),
}


class Signal(NamedTuple):
    """What one revision of one post says about one risk. A tuple, as a night's reassessment makes millions."""

    post: int
    revision: int
    created_at: datetime
    probability: float
    hits: int = 0
    acute: float | None = None
    reduced: bool = False


@dataclass(frozen=True, slots=True)
class Fusion:
    score: float
    global_part: float
    local_part: float


def fuse(signals: Sequence[Signal], rule: Rule) -> Fusion:
    top = sorted(signals, key=_RANKS[rule.ranking], reverse=True)[: rule.top_k]
    global_part = fmean([s.probability for s in signals])
    if rule.fusion == "max":
        local_part = max(s.probability for s in top)
        return Fusion(max(global_part, local_part), global_part, local_part)
    local_part = fmean([s.probability for s in top])
    return Fusion((1 - rule.beta) * global_part + rule.beta * local_part, global_part, local_part)
