"""How assessing, the report and the export grow, from a thousand users to a hundred thousand.

python -m benchmarks.scale FOLDER_OF_POSTS
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import figures, filling, posts
from benchmarks.service import Run, Service
from monitor import clock, logs, scoring
from monitor.alerts.lifecycle import assess_due
from monitor.ingest import Intake
from monitor.models.score import Score
from monitor.sources.post import Post

USERS = 100_000
NEW_POSTS = 5
HARMLESS = Score(0.01, 0.01, "neutral", 0, 0, "en", "made-up")


@dataclass(frozen=True)
class Figures:
    one_post: dict[str, float]  # seconds
    everyone: dict[str, Run]


def _one_post(bench: Service) -> dict[str, float]:
    """The post comes with its score, so that no model's time hides the assessment's."""
    intake, whole, alone = Intake(bench.database, clock.now), [], []

    def post_as(number: int) -> None:
        intake.take([Post("reddit", f"t1_n{number}", posts.handle(number), clock.now(), "A new post.")], "benchmark")
        intake.finish()
        scoring.score_batch(bench.database, lambda texts: [HARMLESS] * len(texts), bench.settings, clock.now)

    for number in range(1, NEW_POSTS + 1):
        post_as(number)
        whole.append(bench.run("run", "--once").seconds)
        post_as(NEW_POSTS + number)
        started = time.perf_counter()
        assess_due(bench.database, clock.now)
        alone.append(time.perf_counter() - started)
    return {"`run --once`": median(whole), "the daemon's step alone": median(alone)}


def _measure(supply: Sequence[str], people: int, *, postgres: bool) -> Figures:
    with filling.filled(supply, people, postgres=postgres) as bench:
        everyone = {"Full reassessment": bench.run("run", "--once")}
        filling.settle(bench)
        everyone["Report"] = bench.run("report", "--output", bench.folder / "report.html")
        everyone["Export"] = bench.run("alerts", "export", "--output", bench.folder / "alerts.jsonl")
        return Figures(_one_post(bench), everyone)


def main(folder: Path) -> None:
    logs.configure("warning")
    supply = posts.texts(folder)
    for name, postgres in filling.DATABASES.items():
        hundredth, tenth, full = (_measure(supply, USERS // share, postgres=postgres) for share in (100, 10, 1))
        figures.heading(f"Assessing after one new post, on {name}", f"{USERS:,} users", "a hundredth")
        for work, seconds in full.one_post.items():
            figures.row(work, 1000 * seconds, 1000 * hundredth.one_post[work], "ms", at_most=2)
        figures.heading(f"With {USERS * filling.POSTS_EACH:,} scored posts, on {name}", f"{USERS:,} users", "a tenth")
        for work, run in full.everyone.items():
            figures.row(f"{work}: time", run.seconds, tenth.everyone[work].seconds, "s", at_most=12)
            figures.row(f"{work}: peak memory", run.peak_mb, tenth.everyone[work].peak_mb, "MB", at_most=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
