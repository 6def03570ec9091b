"""Finds the passage of a post that drove its score, by scoring the post's sentences apart."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from monitor.models.text import HAN

Span = tuple[int, int]
Probabilities = Mapping[str, float]
Predict = Callable[[Sequence[str]], Sequence[Probabilities]]

WORTH_EXPLAINING = 0.1  # below any useful threshold
CONVINCING, RUN = 0.5, 3

_SENTENCE = re.compile(r"\S(?:[^.!?。！？…\n]|\.(?=\w))*+[.!?。！？…]*+[\"'”’)）]?")
_HAN = re.compile(f"[{HAN}]")
# A sentence that runs on is cut at its last pause within reach.
_CLAUSES = {
    size: re.compile(rf"\S.{{0,{size}}}(?:$|[,;，；、])|\S.{{0,{size}}}(?=\s)|\S.{{0,{size}}}") for size in (40, 200)
}


def sentences(text: str, start: int = 0, stop: int = sys.maxsize) -> Iterator[Span]:
    for sentence in _SENTENCE.finditer(text, start, stop):
        clauses = _CLAUSES[40 if _HAN.search(sentence[0]) else 200]
        end = sentence.start() + len(sentence[0].rstrip())
        yield from (clause.span() for clause in clauses.finditer(text, sentence.start(), end))


def _runs_around(spans: Sequence[Span], inside: Span) -> list[Span]:
    runs = zip(spans, spans[min(RUN, len(spans)) - 1 :], strict=False)
    return [(first[0], last[1]) for first, last in runs if first <= inside <= last]


def find(
    texts: Sequence[str],
    scores: Sequence[Probabilities],
    regions: Sequence[Mapping[str, Span]],
    risks: Sequence[str],
    predict: Predict,
) -> list[dict[str, Span]]:
    """For each text and risk, the strongest sentence of its region, if it has one, or else of the whole text.

    A sentence that is not convincing alone comes with its neighbours.
    """
    wanted = [(n, risk) for n, score in enumerate(scores) for risk in risks if score.get(risk, 0) >= WORTH_EXPLAINING]
    parts = {(n, risk): list(sentences(texts[n], *regions[n].get(risk, ()))) for n, risk in wanted}
    candidates = {key: spans for key, spans in parts.items() if spans}
    passages: list[dict[str, Span]] = [{} for _ in texts]
    for _ in ("sentences", "runs"):
        contested = list({(n, s): None for (n, _), spans in candidates.items() if len(spans) > 1 for s in spans})
        scored = dict(zip(contested, predict([texts[n][slice(*span)] for n, span in contested]), strict=True))
        unconvincing = {}
        for (n, risk), spans in candidates.items():
            strength = {span: scored.get((n, span), scores[n]).get(risk, 0) for span in spans}
            passages[n][risk] = best = max(strength, key=strength.__getitem__)
            if strength[best] < min(CONVINCING, scores[n][risk] / 2):
                unconvincing[n, risk] = _runs_around(parts[n, risk], best)
        candidates = unconvincing
    return passages
