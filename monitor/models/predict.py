"""Scores a file of texts."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from monitor.jsonlines import records
from monitor.models.description import Description, describe
from monitor.models.score import Score
from monitor.models.scorer import Reading, Scorer
from monitor.risk.priority import get_default_priority
from monitor.sources.post import own_words, storable


def _outputs(reading: Reading, model: Description) -> dict[str, Any]:
    values = {output: reading.likeliest(output) for output in model.outputs}
    return values | reading.probabilities | {"model": model.version}


def _fields(score: Score) -> dict[str, Any]:
    hidden = {"switch", "polarity"} if score.polarity is None else {"switch"}
    priority = get_default_priority(score.suicide, score.acute, score.self_harm, score.reduced)
    return {name: value for name, value in vars(score).items() if name not in hidden} | {"priority": priority}


def predict_file(path: Path, scorer: Scorer, batch_posts: int, folder: Path | None) -> Iterator[dict[str, Any]]:
    """`folder` is the scorer's own, if it has one."""
    model = describe(folder) if folder else None
    texts = (own_words(storable(row["text"]), "reddit") for row in records(path, "text"))
    while batch := list(islice(texts, batch_posts)):
        if model:
            yield from (_outputs(reading, model) for reading in scorer.read(batch))
        else:
            yield from map(_fields, scorer.score(batch))
