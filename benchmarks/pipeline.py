"""PostgreSQL, Redis and a real worker, from pending posts to alerts, beside bare scoring of the same posts.

python -m benchmarks.pipeline FOLDER_OF_POSTS
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select

from benchmarks import figures, posts
from benchmarks.service import Service, service
from monitor.models.scorer import Scorer
from monitor.store import tables


def wait_for(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.05)


def logged(bench: Service, action: str) -> int:
    """How often the worker has logged it."""
    return (bench.folder / "worker.log").read_text(encoding="utf-8").count(f'"{action}"')


def _bare(bench: Service, texts: list[str]) -> float:
    scorer, size = Scorer(bench.settings), bench.settings.batch_posts
    scorer.score(["A walk in the park.", "今天去公园散步。"])
    started = time.perf_counter()
    for start in range(0, len(texts), size):
        scorer.score(texts[start : start + size])
    return time.perf_counter() - started


def main(folder: Path) -> None:
    with service(postgres=True, redis=True) as bench:
        accounts = ((post.platform, post.author) for post in posts.read(folder))
        bench.run("users", "import", posts.write_roster(bench.folder / "people.csv", accounts))
        bench.run("ingest", folder / "posts" if (folder / "posts").is_dir() else folder)
        with bench.database.read() as connection:
            pending = select(tables.posts.c.text).join(tables.queue).order_by(tables.posts.c.created_at.desc())
            texts = list(connection.scalars(pending))
        with bench.running("worker"):
            wait_for(lambda: logged(bench, "worker_ready"))
            whole = bench.run("run", "--once").seconds
        bare = _bare(bench, texts)
    figures.heading(f"The pipeline, on {len(texts):,} posts", "run --once", "bare scoring")
    figures.row("From pending posts to alerts", len(texts) / whole, len(texts) / bare, "/s", at_least=0.85)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
