"""A real worker through a long backfill in both languages: its memory, and how long a fresh post waits.

python -m benchmarks.backfill FOLDER_OF_POSTS
"""

import random
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

from sqlalchemy import exists, select

from benchmarks import figures, posts
from benchmarks.pipeline import logged, wait_for
from benchmarks.service import Service, service
from monitor import clock
from monitor.sources.post import Post
from monitor.store import queue, tables

POSTS, PEOPLE, FRESH = 200_000, 2000, 5
LIMIT_MB = 1500


def _memory(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def _batches_waited(bench: Service, post: Post) -> int:
    """From the post's being stored to its score, with the batch in hand and its own."""
    bench.run("ingest", posts.write_dump(bench.folder / "fresh.ndjson", [post]))
    before, scored = logged(bench, "batch_scored"), exists().where(tables.scores.c.post == tables.posts.c.id)

    def done() -> bool:
        with bench.database.read() as connection:
            return bool(connection.scalar(select(scored).where(tables.posts.c.post_id == post.post_id)))

    wait_for(done)
    return logged(bench, "batch_scored") - before


def main(folder: Path) -> None:
    random.Random(0).shuffle(supply := posts.texts(folder))
    with service(postgres=True, redis=True, reports_only=True) as bench:
        accounts = [posts.handle(number) for number in range(PEOPLE)]
        bench.run("users", "import", posts.write_roster(bench.folder / "people.csv", (("reddit", a) for a in accounts)))
        bench.run("ingest", posts.write_dump(bench.folder / "RC.ndjson", posts.invented(supply, POSTS, PEOPLE)))
        with bench.running("worker") as worker, bench.running("run"):
            wait_for(lambda: logged(bench, "batch_scored"))
            started, fresh = time.perf_counter(), Post("reddit", "", accounts[0], clock.now(), "")
            waits = [
                _batches_waited(bench, replace(fresh, post_id=f"t1_f{n}", created_at=clock.now(), text=f"Tea at {n}."))
                for n in range(FRESH)
            ]
            resident, left = [], POSTS
            while left:
                time.sleep(2)
                with bench.database.read() as connection:
                    left = (backlog := queue.backlog(connection, clock.now())).waiting + backlog.leased
                resident.append((POSTS - left, _memory(worker.pid, "VmRSS")))
            seconds, peak = time.perf_counter() - started, _memory(worker.pid, "VmHWM")
    early, late = (max(mb for done, mb in resident if done <= share * POSTS + FRESH) for share in (0.25, 1))
    figures.heading(f"One worker and the daemon, through {POSTS:,} posts at {POSTS / seconds:.0f} a second", "", "")
    figures.row("The worker's peak memory, against its limit", peak, LIMIT_MB, "MB", at_most=1)
    figures.row("Its most memory in all, against the first quarter", late, early, "MB", at_most=1.05)
    figures.row(f"The longest wait of {FRESH} fresh posts, against its limit", max(waits), 2, "batches", at_most=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
