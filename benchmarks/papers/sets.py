"""The experiments' data. Every model of an experiment gets the same files."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from monitor.jsonlines import records
from monitor.models.description import Architecture, Language

Rows = list[dict[str, Any]]
Read = Callable[[str], Rows]  # a set's name -> its rows on one side of the split


@dataclass(frozen=True)
class Experiment:
    language: Language
    task: str
    epochs: dict[Architecture, int]  # at most; chosen to fit a processor
    rows: Callable[[Read], Rows]
    subsample: Callable[[Rows], Rows] = list  # of the training side

    def write(self, data: Path, side: str, path: Path) -> Path:
        rows = self.rows(lambda name: list(records(data / name / f"{side}.jsonl", "text", "label")))
        rows = self.subsample(rows) if side == "train" else rows
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path


def _sample(rows: Rows, count: int) -> Rows:
    return Random(0).sample(rows, min(count, len(rows)))


def _distress(read: Read) -> Rows:
    distress = read("zh/distress-socialcd")
    ordinary = [_sample(read(name), len(distress) // 2) for name in ("zh/ordinary-crawl", "zh/emotion-smp2020")]
    return distress + [row | {"label": "none"} for rows in ordinary for row in rows]


def _openings(rows: Rows) -> Rows:
    return [row | {"text": " ".join(row["text"].split()[:56])} for row in _sample(rows, 2000)]


def _whole(name: str) -> Callable[[Read], Rows]:
    return lambda read: read(name)


def _seven_emotions(read: Read) -> Rows:
    return [row for row in read("zh/emotion-nlpcc2014") if row["label"] != "none"]


_BOTH: dict[Architecture, int] = {"bert-mrn": 3, "encoder-capsnet": 3}
EXPERIMENTS = {
    "distress": Experiment("zh", "depression", {"pgcapsnet": 2}, _distress),
    "people": Experiment("en", "suicide", {"pgcapsnet": 2}, _whole("en/suicide-people"), _openings),
    "suicide-vs-depression": Experiment("en", "suicide", {"multiscale-capsnet": 5}, _whole("en/suicide-vs-depression")),
    "emotions": Experiment("zh", "emotion", {"bilstm-capsnet": 8}, _seven_emotions),
    "products": Experiment("zh", "polarity", {"bilstm-capsnet": 6}, _whole("zh/reviews-products")),
    "hotels": Experiment("zh", "polarity", {"bert-mrn": 1}, _whole("zh/reviews-hotels"), lambda x: _sample(x, 2500)),
    "sos-hl-1k": Experiment("zh", "suicide", _BOTH, _whole("benchmark-only/zh-sos-hl-1k")),
    "sos-1k": Experiment("zh", "suicide", _BOTH, _whole("benchmark-only/zh-sos-1k")),
}
