"""The precision-recall and calibration plots."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from monitor.evaluation.figures import THRESHOLD, Flags, Values

BINS, LEAST_IN_BIN = 10, 5


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure((6, 5), dpi=130, layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    return axes


def _precision_recall(axes: Axes, truth: Flags, scores: Values, name: str, alone: bool) -> None:
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    (line,) = axes.step(recall[:-1], precision[:-1], where="post", label=name)
    if alone:
        axes.axhline(truth.mean(), color="grey", linestyle=":", label="chance")
        if (at := np.searchsorted(thresholds, THRESHOLD)) < len(thresholds):
            axes.plot(recall[at], precision[at], "o", color=line.get_color(), label=f"at a score of {THRESHOLD}")


def _calibration(axes: Axes, truth: Flags, scores: Values, name: str, alone: bool) -> None:
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    members = [bins == n for n in range(BINS) if (bins == n).sum() >= LEAST_IN_BIN]
    points = [(scores[inside].mean(), truth[inside].mean()) for inside in members]
    axes.plot([x for x, _ in points], [y for _, y in points], "o-", label=name)
    for point, inside in zip(points, members, strict=True) if alone else ():
        below = point[1] > 0.5
        offset = (0, -13 if below else 7)
        axes.annotate(f"{inside.sum():,}", point, offset, textcoords="offset points", ha="center", fontsize=8)


def draw(folder: Path, title: str, classes: Sequence[str], truth: Flags, scores: Values) -> list[Path]:
    """`truth` and `scores` are [posts, classes]."""
    alone = len(classes) == 1
    curves = _axes(title, "Recall", "Precision")
    reliability = _axes(title, "Mean score" + ", with the number of posts" * alone, "Share of posts labelled so")
    reliability.plot([0, 1], [0, 1], color="grey", linestyle=":", label="score equals share")
    for n in np.flatnonzero(truth.any(0)).tolist():
        name = classes[n].rpartition(":")[2].replace("$", r"\$")
        _precision_recall(curves, truth[:, n], scores[:, n], name, alone)
        _calibration(reliability, truth[:, n], scores[:, n], name, alone)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / "precision-recall.png", folder / "calibration.png"]
    for axes, path in zip((curves, reliability), paths, strict=True):
        figure = cast(Figure, axes.figure)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        with warnings.catch_warnings(action="ignore"):  # about a label that the font cannot show
            figure.savefig(path)
    return paths
