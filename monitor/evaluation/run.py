"""Scores labelled posts as the workers would, and measures the result."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from monitor.errors import InputError
from monitor.evaluation import plots, timelines
from monitor.evaluation.figures import Figure, Flags, Values, bootstrap, measure_of
from monitor.models.description import output_of
from monitor.models.score import EMOTION_NAMES
from monitor.models.scorer import Scorer
from monitor.risk.rules import RISK_DEFINITIONS, Risk
from monitor.sources import dates
from monitor.sources.post import own_words
from monitor.training import labelled
from monitor.training.rows import Row

BATCH = 512
LENGTHS = (0, 50, 200, 1000)  # in characters


@dataclass(frozen=True)
class Trial:
    task: str
    models: list[str]
    rows: Sequence[Row]
    classes: list[str]
    truth: Flags  # [posts, classes]
    scores: Values


def _emotions(rows: Sequence[Row], classes: list[str]) -> Flags:
    names = [name.partition(":")[2] for name in classes]
    places = {EMOTION_NAMES.get(name, name): n for n, name in enumerate(names)} | {x: n for n, x in enumerate(names)}
    found = {row.label: places.get(row.label, places.get(EMOTION_NAMES.get(row.label, ""))) for row in rows}
    if unknown := [label for label, place in found.items() if place is None]:
        raise InputError(f"The model has no class for the label {unknown[0]!r}. It has {', '.join(names)}.")
    return np.array([[found[row.label] == n for n in range(len(names))] for row in rows])


def score(
    scorer: Scorer,
    task: str | None,
    data: Sequence[Path],
    ordinary: Sequence[Path] = (),
    encoding: str = "utf-8",
    progress: Callable[[float, float], None] = lambda _done, _total: None,
) -> Trial:
    outputs = scorer.outputs()
    if (task := task or (outputs[0] if len(outputs) == 1 else None)) not in outputs or not task:
        raise InputError(f"Give a --task that the model has: {', '.join(outputs)}.")
    rows = [row for _, row in labelled.read_rows(data, ordinary, encoding) if own_words(row.text, "reddit").strip()]
    targets, read = labelled.meanings(rows, task, data), []
    for start in range(0, len(rows), BATCH):
        read += scorer.read([own_words(row.text, "reddit") for row in rows[start : start + BATCH]], [task])
        progress(len(read), len(rows))
    if unread := sum(not reading.probabilities for reading in read):
        raise InputError(f"No model in use gives {task} for the language of {unread:,} posts. Name one with --model.")
    classes = sorted({name for reading in read for name in reading.probabilities if output_of(name) == task})
    scores = np.array([[reading.probabilities.get(name, 0.0) for name in classes] for reading in read])
    truth = _emotions(rows, classes) if task == "emotion" else np.array([[targets[r.label][task] > 0] for r in rows])
    return Trial(task, sorted({v for reading in read for v in reading.versions}), rows, classes, truth, scores)


def over_posts(trial: Trial, group: str = "all posts", inside: Flags | None = None) -> Iterator[Figure]:
    chosen = np.arange(len(trial.rows)) if inside is None else np.flatnonzero(inside)
    if len(chosen):
        measure = measure_of(trial.truth[chosen], trial.scores[chosen])
        yield from bootstrap(group, measure, [trial.rows[n].person or n for n in chosen.tolist()])


def _by_length(trial: Trial) -> Iterator[Figure]:
    lengths = np.array([len(row.text) for row in trial.rows])
    for least, limit in pairwise([*LENGTHS, np.inf]):
        span = f"{least:,} or more" if limit == np.inf else f"{least} to {limit - 1}" if least else f"under {limit}"
        yield from over_posts(trial, f"{span} characters", (lengths >= least) & (lengths < limit))


def _time(row: Row) -> datetime:
    try:
        return dates.instant(row.created_utc, UTC)
    except InputError as error:
        raise InputError(f"The time {row.created_utc!r} of a post by {row.person} {error}.") from None


def _over_people(trial: Trial, risk: Risk, timed: bool) -> Iterator[Figure]:
    theirs, sides = defaultdict(list), defaultdict(list)
    for n, row in enumerate(trial.rows):
        if row.person:
            theirs[row.person].append(n)
    for posts in theirs.values():
        times = [_time(trial.rows[n]) for n in posts] if timed else timelines.simulated_times(len(posts))
        sides[trial.truth[posts].any().item()].append(timelines.follow(risk, times, trial.scores[posts, 0].tolist()))
    yield from timelines.figures(sides[True], sides[False])


def measure(trial: Trial, folder: Path) -> tuple[list[str], list[Figure]]:
    """Draws the plots in the folder. Returns notes on how to read the figures, and the figures."""
    figures, title = [*over_posts(trial), *_by_length(trial)], f"{trial.task} by {' and '.join(trial.models)}"
    notes = [f"This is {title}. low and high bound a 95% bootstrap interval."]
    if trial.task in RISK_DEFINITIONS and (authored := [row for row in trial.rows if row.person]):
        untimed = sum(not row.created_utc for row in authored)
        figures += _over_people(trial, trial.task, not untimed)
        notes.append("People are replayed under the default rule, and days count from each one's first post.")
        if untimed:
            pace = f"{timelines.POSTS_A_DAY} posts a day, in the file's order"
            notes.append(f"{untimed:,} of their posts have no created_utc, so all times are simulated: {pace}.")
    try:
        paths = plots.draw(folder, title, trial.classes, trial.truth, trial.scores)
    except OSError as error:
        raise InputError(f"Cannot write the plots in {folder}: {error.strerror}. Give another --output.") from error
    return [*notes, f"The plots are {' and '.join(map(str, paths))}."], figures
