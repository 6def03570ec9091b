"""Splits a post into overlapping segments of whole sentences: the unit that both stages of the cascade score."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from monitor.models.passage import Span, sentences

SEGMENT_SIZE = 700  # as `measure_size` counts: about 170 tokens in either language
OVERLAP_SHARE = 0.25


def measure_size(text: str) -> float:
    """Return a length that is proportional to the token count: 1 for an ASCII character, 4.5 for a Chinese one."""
    return len(text) + 1.75 * (len(text.encode(errors="replace")) - len(text))


def split_segments(text: str, max_size: float = SEGMENT_SIZE) -> list[Span]:
    """Return spans that cover every word of `text`. A segment repeats the last sentences of the one before it."""
    if measure_size(text) <= max_size or not (spans := list(sentences(text))):
        return [(0, len(text))]
    totals = [0.0, *accumulate(measure_size(text[start:end]) + 1 for start, end in spans)]
    segments, first, previous_end = [], 0, 0
    while previous_end < len(spans):
        end = max(bisect_right(totals, totals[first] + max_size) - 1, previous_end + 1)
        if end == len(spans):  # a short last segment would lack context
            first = min(first, bisect_left(totals, totals[end] - max_size / 2))
        segments.append((spans[first][0], spans[end - 1][1]))
        first, previous_end = max(bisect_left(totals, totals[end] - max_size * OVERLAP_SHARE), first + 1), end
    return segments
