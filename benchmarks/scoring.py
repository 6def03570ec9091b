"""Scoring beside the standard SBERT, on the same posts in the same run: on the processor, and on a GPU if there is one.

python -m benchmarks.scoring FOLDER_OF_POSTS [cpu|cuda]
"""

import random
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer

from benchmarks import figures, peers, posts
from benchmarks.peers import Work
from monitor.models.scorer import Scorer
from monitor.settings import Settings
from monitor.sources.post import Platform

LANGUAGES: dict[Platform, str] = {"reddit": "English", "weibo": "Chinese"}
ROUNDS, WARM_UP, TRIAL = 3, 256, 96


def halves(folder: Path, platform: Platform, count: int) -> Iterator[tuple[str, list[str]]]:
    """Samples of the shorter and the longer half of the posts."""
    texts = sorted(posts.texts(folder, platform), key=len)
    for name, half in (("short", texts[: len(texts) // 2]), ("long", texts[len(texts) // 2 :])):
        sample = random.Random(0).sample(half, min(len(half), count))
        yield f"{LANGUAGES[platform]}, {name} ({sum(map(len, sample)) // len(sample):,} characters)", sample


def seconds(work: Work, texts: Sequence[str]) -> float:
    started = time.perf_counter()
    work(texts)
    return time.perf_counter() - started


def fastest(works: Mapping[int, Work], texts: Sequence[str]) -> Work:
    return min(works.values(), key=lambda work: min(seconds(work, texts) for _ in range(2)))


def rates(works: Sequence[Work], texts: Sequence[str]) -> list[float]:
    """They take turns, so that a busy machine slows all alike. Each reads every post once."""
    totals, timed = [0.0] * len(works), texts[WARM_UP:]
    for work in works:
        work(texts[:WARM_UP])
    for part in (timed[n::ROUNDS] for n in range(ROUNDS)):
        totals = [total + seconds(work, part) for total, work in zip(totals, works, strict=True)]
    return [len(timed) / total for total in totals]


def ours(device: str) -> Work:
    scorer, size = Scorer(settings := Settings(home=Path(), device=device)), settings.batch_posts
    return lambda texts: [scorer.score(texts[start : start + size]) for start in range(0, len(texts), size)]


def on_processor(folder: Path) -> None:
    score = ours("cpu")
    figures.heading("Scoring on the processor", "monitor", "SBERT")
    for platform, name in peers.MODELS.items():
        model = SentenceTransformer(name, device="cpu")
        quantised = peers.openvino_int8(model, posts.texts(folder, platform))
        for title, texts in halves(folder, platform, WARM_UP + ROUNDS * 512):
            best = fastest(quantised, texts[:TRIAL])
            mine, int8, default = rates([score, best, peers.default(model, texts)], texts)
            figures.row(f"{title}: OpenVINO int8", mine, int8, "/s", at_least=2)
            figures.row(f"{title}: default", mine, default, "/s", at_least=10)


def on_gpu(folder: Path) -> None:
    score = ours("cuda")
    figures.heading(f"Scoring on {torch.cuda.get_device_name()}", "monitor", "SBERT fp16")
    for platform, name in peers.MODELS.items():
        model = SentenceTransformer(name, device="cuda").half()
        for title, texts in halves(folder, platform, WARM_UP + ROUNDS * 4096):
            best = fastest({size: peers.default(model, texts, size) for size in (64, 256, 1024)}, texts[:2048])
            mine, theirs = rates([score, best], texts)
            figures.row(title, mine, theirs, "/s", at_least=2)


def main(folder: Path, devices: Sequence[str] = ()) -> None:
    for device in devices or ["cpu", *["cuda"] * torch.cuda.is_available()]:
        (on_gpu if device == "cuda" else on_processor)(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
