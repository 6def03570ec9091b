"""The cascade's data: the targets that each public set, and each model-written example, gives."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitor.jsonlines import records
from monitor.models.description import Language
from monitor.models.score import EMOTION_NAMES
from monitor.models.spelling import normalize_spelling
from monitor.models.text import clean, prepare
from monitor.training import grades
from monitor.training.labelled import HELD_OUT, Example, holds_out, one_of

Row = dict[str, Any]

EMOTIONS = ["anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"]
HELD_OUT_FORUMS = {"tifu", "personalfinance", "smallbusiness", "Parenting"}

# Soft targets put distress between ordinary posts and suicidal ones.
NOT_AT_RISK = {"suicide": 0.0, "acute": 0.0, "self_harm": 0.0}
WELL = NOT_AT_RISK | {"depression": 0.0}
DEPRESSED = {"depression": 1.0}
LIKELY_DEPRESSED = {"depression": 0.8}


@dataclass(frozen=True)
class Set:
    name: str
    targets: Callable[[Row], dict[str, float]]
    repeats: float = 1.0
    label_repeats: dict[str, float] = field(default_factory=dict)  # in place of `repeats`
    held_out: float = HELD_OUT
    repairs: dict[str, str] = field(default_factory=dict)  # marks of how the set was collected, as patterns


def _emotion(row: Row) -> dict[str, float]:
    label: str = row["label"]
    return WELL | one_of("emotion", EMOTION_NAMES.get(label, label), EMOTIONS)


def _by_label(**targets: dict[str, float]) -> Callable[[Row], dict[str, float]]:
    """A forum's name does not tell whether a post states a wish to die, so only a grade can add that."""
    return lambda row: targets.get(row["label"], {})


def _cssrs(row: Row) -> dict[str, float]:
    """Level 1 is a passive wish."""
    suicide = (0.08, 0.85, 1.0)[min(row["level"], 2)]
    return {"suicide": suicide, "acute": grades.ACUTE_BY_LEVEL[row["level"]]} | (
        LIKELY_DEPRESSED if row["level"] else {}
    )


def _sos4k(row: Row) -> dict[str, float]:
    """Levels 1 to 3 are distress without a wish to die, 4 and 5 that wish, and 6 to 10 a plan or an act."""
    level = row["level"]
    if level >= 4:
        return {"suicide": 0.85 if level == 4 else 1.0, "acute": 1.0 if level >= 6 else 0.03} | LIKELY_DEPRESSED
    return NOT_AT_RISK | {"suicide": 0.15 if level == 3 else 0.03} | (DEPRESSED if level else {})


def _psyguard(row: Row) -> dict[str, float]:
    kinds = set(row["kinds"])
    self_harm = {"self_harm": float(bool(kinds & {"自伤行为", "自伤意图"}))}
    if row["label"] != "suicide":
        return NOT_AT_RISK | {"suicide": 0.02} | self_harm
    acute = 1.0 if kinds & {"自杀计划", "自杀未遂", "自杀准备行为"} else 0.15 if "主动自杀意图" in kinds else 0.03
    return {"suicide": 1.0, "acute": acute} | self_harm | LIKELY_DEPRESSED


# Commenters on one memorial account address its owner as 饭 or 饭饭.
_ADDRESS = {r"(?:^|(?<=\W))(?:走饭|小?饭饭?)(?:姐姐?|啊|呀|儿)?(?:\W+|(?=我)|$)|饭饭": ""}
_UNJOIN = {r"(?<=[a-z])(?=[A-Z])": " ", "â€™": "'", r"â€.?|ðŸ..?": " "}

SETS: dict[Language, list[Set]] = {
    "en": [
        Set("suicide-cssrs", _cssrs, repeats=3, held_out=0.2),
        # Its `none` is a forum of teenagers, too many of whom are troubled for it to stand for the well.
        Set(
            "suicide-subreddit",
            _by_label(suicide=LIKELY_DEPRESSED, none=NOT_AT_RISK),
            held_out=0.1,
            repairs=_UNJOIN,
        ),
        Set("suicide-vs-depression", _by_label(suicide=LIKELY_DEPRESSED, depression=DEPRESSED), held_out=0.1),
        Set("suicide-people", _by_label(), held_out=0.15),
        Set("depression-ltedi", _by_label(moderate=DEPRESSED, severe=DEPRESSED)),
        Set("depression-subreddit", _by_label(depression=DEPRESSED), repeats=2, held_out=0.3),
        Set("ordinary-posts", _by_label(none=WELL)),
        Set("ordinary-people", _by_label(none=WELL), held_out=0.3),
        Set("emotion-goemotions", _emotion, held_out=0.15),
    ],
    "zh": [
        Set("suicide-sos4k", _sos4k, repeats=1.5, label_repeats={"none": 2}, repairs=_ADDRESS),
        Set("suicide-psyguard", _psyguard, held_out=0.1),
        Set("distress-socialcd", _by_label(distress=DEPRESSED), repeats=1.5, repairs=_ADDRESS),
        Set("emotion-smp2020", _emotion, held_out=0.3),
        Set("emotion-nlpcc2014", _emotion, held_out=0.0),
        Set("ordinary-crawl", _by_label(none=WELL), held_out=0.5),
    ],
}
WRITTEN, WRITTEN_SOURCE = Path(__file__).parent / "examples", "model-written"
# By the first word of the file's name.
WRITTEN_TARGETS = {
    "acute": NOT_AT_RISK | {"suicide": 1.0, "acute": 1.0},
    "suicide": NOT_AT_RISK | {"suicide": 1.0, "acute": 0.03},
    "passive": NOT_AT_RISK | {"suicide": 0.85},
    "selfharm": NOT_AT_RISK | {"suicide": 0.04, "self_harm": 1.0},
    "depression": NOT_AT_RISK | {"suicide": 0.02, "depression": 1.0},
    "none": WELL,
}


def _get_key(text: str, language: Language) -> str:
    """Return what copies of a text have in common."""
    return prepare(clean(text), language) or text


def _public(folder: Path, language: Language, source: Set) -> Iterator[Example]:
    for row in records(folder / language / source.name / "train.jsonl", "text", "label"):
        text, targets = row["text"], source.targets(row)
        for pattern, replacement in source.repairs.items():
            text = re.sub(pattern, replacement, text)
        text, person = normalize_spelling(text), str(row.get("person", ""))
        key = person or _get_key(text, language)
        held_out = row["forum"] in HELD_OUT_FORUMS if "forum" in row else holds_out(key, source.held_out)
        ordinary = WELL.items() <= targets.items()
        # Calibration needs ordinary posts as they come, the worrying ones included.
        if not (ordinary and held_out) and (graded := grades.apply_grades(row["text"], language, targets)):
            targets, ordinary = graded, False
        repeats = source.label_repeats.get(row["label"], source.repeats)
        yield Example(text, targets, source.name, held_out, ordinary, repeats, person)


def _written(language: Language) -> Iterator[Example]:
    for path in sorted((WRITTEN / language).glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            text, targets = normalize_spelling(line), WRITTEN_TARGETS[path.stem.partition("-")[0]]
            yield Example(text, targets, WRITTEN_SOURCE, holds_out(_get_key(text, language), 0.08), repeats=1.5)


def read_corpus(folder: Path, language: Language) -> list[Example]:
    """Return posts in plain spelling, not yet prepared for either stage.

    Only `train.jsonl` files are opened. A text that stands in two sets counts once, as the first has it.
    """
    examples: dict[str, Example] = {}
    for source in [*(_public(folder, language, source) for source in SETS[language]), _written(language)]:
        for example in source:
            if example.text.strip():
                examples.setdefault(_get_key(example.text, language), example)
    return list(examples.values())
