"""Cuts posts into overlapping windows of tokens, and groups windows into batches."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
Floats = NDArray[np.float32]

PAD, START, END = 0, 1, 2  # the first three entries of every model's vocabulary
WINDOW, OVERLAP = 94, 16  # with its two markers, a window of the default architecture is 96 tokens
SHORTEST_SENTENCE, LONGEST_SENTENCE = 2, 24
STEP = 8  # batch widths are multiples of this


def cut(tokens: Tokens, size: int = WINDOW, overlap: int = OVERLAP) -> list[Tokens]:
    """The fewest windows, of even length, such that every run of `overlap` tokens is whole in one of them."""
    if len(tokens) <= size:
        return [tokens]
    count = ceil((len(tokens) - overlap) / (size - overlap))
    starts = [n * (len(tokens) - overlap) // count for n in range(count + 1)]
    return [tokens[starts[n] : starts[n + 1] + overlap] for n in range(count)]


def sentences(tokens: Tokens, is_end: NDArray[np.bool_]) -> list[Tokens]:
    """The parts of a post that has several, without their end marks. One that runs on is cut into short windows."""
    ends = [-1, *np.flatnonzero(is_end).tolist(), len(tokens)]
    whole = (tokens[start + 1 : end] for start, end in pairwise(ends) if end - start > SHORTEST_SENTENCE)
    parts = [part for sentence in whole for part in cut(sentence, LONGEST_SENTENCE, LONGEST_SENTENCE // 2)]
    return parts if len(parts) > 1 else []


def width(window: Tokens) -> int:
    return ceil((len(window) + 2) / STEP) * STEP


def batches(
    windows: Sequence[Tokens], budget: int, least_width: int = STEP, *, mixed: bool = True
) -> Iterator[list[int]]:
    """Indices of windows of similar length, longest first. Padded, a batch has at most `budget` tokens or one row.

    Unless `mixed`, each window is padded as it would be alone, and a batch that is not full has a power of two of rows:
    a processor compiles and keeps a kernel for every shape that it meets.
    """
    order = sorted(range(len(windows)), key=lambda n: -len(windows[n]))
    for _, alike in groupby(order, lambda n: mixed or max(width(windows[n]), least_width)):
        group, start = list(alike), 0
        while start < len(group):
            rows = max(1, budget // max(width(windows[group[start]]), least_width))
            if not mixed and (left := len(group) - start) < rows:
                rows = 1 << left.bit_length() - 1
            yield group[start : start + rows]
            start += rows


def pad(windows: Sequence[Tokens]) -> Tokens:
    """-> [windows, width]"""
    ids = np.full((len(windows), width(max(windows, key=len))), PAD)
    ids[:, 0] = START
    for row, window in zip(ids, windows, strict=True):
        row[1 : len(window) + 1] = window
        row[len(window) + 1] = END
    return ids
