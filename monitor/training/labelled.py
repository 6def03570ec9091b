"""Labelled posts, what an operator's labels mean, and which posts are held out."""

import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import structlog

from monitor.errors import InputError
from monitor.models.description import Language
from monitor.models.text import clean, prepare
from monitor.training import people, rows
from monitor.training.rows import Row

HELD_OUT, ORDINARY_HELD_OUT = 0.15, 0.3
LEAST_ORDINARY = 2000  # held out, to place a threshold at one false flag in a thousand
YES, NO = {"1", "true", "yes"}, {"0", "false", "no"}
POSITIVE = {
    "suicide": {"suicide", "high", "ideation", "behavior", "attempt", *YES},
    "depression": {"depression", people.DEPRESSED, "distress", "moderate", "severe", *YES},
    "polarity": {"positive", *YES},
}
NEGATIVE = {
    "suicide": {"none", people.ORDINARY, "low", "supportive", "indicator", "depression", *NO},
    "depression": {"none", people.ORDINARY, *NO},
    "polarity": {"negative", *NO},
}

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Example:
    text: str  # prepared for the model
    targets: dict[str, float]  # class -> probability. A class that is left out is unknown, not negative.
    source: str
    held_out: bool = False
    ordinary: bool = False  # a stand-in for well people's posts: plentiful, so sampled, and the base of calibration
    repeats: float = 1.0  # how often an epoch shows it
    person: str = ""
    trusted: bool = False  # its label holds for its windows even where no lexicon term shows for which


def _place(key: str) -> float:
    return zlib.crc32(key.encode()) / 2**32


def holds_out(key: str, share: float = HELD_OUT) -> bool:
    return _place(key) < share


def one_of(output: str, chosen: str, classes: list[str]) -> dict[str, float]:
    return {f"{output}:{name}": float(name == chosen) for name in classes}


def meanings(found: Sequence[Row], task: str, paths: Sequence[Path]) -> dict[str, dict[str, float]]:
    """label -> targets"""
    labels, named = sorted({row.label for row in found}), " with ".join(map(str, paths))
    if task == "emotion":
        targets = {label: one_of(task, label, labels) for label in labels}
    else:
        targets = {label: {task: float(label in POSITIVE[task])} for label in labels}
        if unknown := set(labels) - POSITIVE[task] - NEGATIVE[task]:
            raise InputError(
                f"{named} has the label {min(unknown)!r}, which says nothing about {task}. "
                f"Use {', '.join(sorted(POSITIVE[task]))} for yes, and {', '.join(sorted(NEGATIVE[task]))} for no."
            )
    if len({tuple(target.values()) for target in targets.values()}) < 2:
        raise InputError(
            f"{named} needs posts of at least two classes of {task}; it has {', '.join(labels) or 'no posts'}."
        )
    return targets


def _held_out(keyed: Sequence[tuple[str, str]], positive: Collection[str]) -> set[str]:
    """Of (person or text, label) pairs, a share of the keys of each label, so that both sides have every label."""
    labels, keys = defaultdict(list), defaultdict(list)
    for key, label in keyed:
        labels[key].append(label)
    for key, theirs in labels.items():
        keys[max(theirs, key=lambda label: (label in positive, label == people.ORDINARY, label))].append(key)
    chosen = set()
    for label, group in keys.items():
        group.sort(key=_place)
        count = int(len(group) * (ORDINARY_HELD_OUT if label == people.ORDINARY else HELD_OUT))
        if label == people.ORDINARY:
            sizes = list(accumulate(labels[key].count(label) for key in group))
            count = max(count, bisect_left(sizes, LEAST_ORDINARY) + 1) if sizes[-1] >= LEAST_ORDINARY else count
        chosen.update(group[:count])
    return chosen


def read_rows(paths: Sequence[Path], ordinary: Sequence[Path], encoding: str) -> list[tuple[Path, Row]]:
    """Every post in `ordinary` counts as a well person's, whatever its label."""
    found = [(path, row) for path in paths for row in rows.read(path, encoding)]
    for path in ordinary:
        found += [(path, replace(row, label=people.ORDINARY)) for row in rows.read(path, encoding, labelled=False)]
    return found


def read_files(
    paths: Sequence[Path], ordinary: Sequence[Path], task: str, language: Language, encoding: str = "utf-8"
) -> list[Example]:
    prepared = [(path, row, prepare(clean(row.text), language)) for path, row in read_rows(paths, ordinary, encoding)]
    if len(posts := [post for post in prepared if post[2]]) < len(prepared):
        log.warning("posts_left_out", posts=len(prepared) - len(posts), cause=f"they have no words in {language}")
    if ordinary and (count := sum(row.label == people.ORDINARY for _, row, _ in posts)) < LEAST_ORDINARY:
        raise InputError(f"Calibration needs {LEAST_ORDINARY:,} ordinary posts in {language}, and there are {count:,}.")
    targets = meanings([row for _, row, _ in posts], task, paths)
    held = _held_out([(row.person or text, row.label) for _, row, text in posts], POSITIVE.get(task, ()))
    examples = [
        Example(
            text,
            targets[row.label],
            path.name,
            held_out=(row.person or text) in held,
            ordinary=row.label == people.ORDINARY and task != "emotion",
            person=row.person,
            trusted=True,
        )
        for path, row, text in posts
    ]
    if len({tuple(post.targets.values()) for post in examples if not post.held_out}) < 2:
        raise InputError(
            f"Once {LEAST_ORDINARY:,} ordinary posts are held out for calibration, none is left to learn from. "
            "Give more of them, by more people."
        )
    return examples
