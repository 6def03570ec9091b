"""Importing a dump of enrolled people's posts on PostgreSQL, beside a bare psycopg `COPY` of the same rows.

python -m benchmarks.importing FOLDER_OF_POSTS
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg

from benchmarks import figures, posts
from benchmarks.service import service

POSTS, PEOPLE = 300_000, 1000
TABLES = ("posts", "queue")

Connection = psycopg.Connection[tuple[Any, ...]]


def _copy(connection: Connection, table: str, rows: Sequence[tuple[Any, ...]]) -> float:
    started = time.perf_counter()
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    return time.perf_counter() - started


def _peer(connection: Connection) -> dict[str, float]:
    """Takes out the rows that the import wrote, and times putting them back, with the same indexes and foreign keys.

    The rows are ready in memory: the peer reads no file, and checks nothing.
    """
    rows = {table: connection.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() for table in TABLES}
    if len(rows["posts"]) != POSTS:
        raise RuntimeError(f"The import stored {len(rows['posts']):,} posts of {POSTS:,}.")
    connection.execute("TRUNCATE posts CASCADE")
    connection.execute("CHECKPOINT")
    return {table: _copy(connection, table, rows[table]) for table in TABLES}


def main(folder: Path) -> None:
    supply = posts.texts(folder, "reddit")
    with service(postgres=True) as bench:
        accounts = [posts.handle(number) for number in range(PEOPLE + 1)]
        bench.run("users", "import", posts.write_roster(bench.folder / "people.csv", (("reddit", a) for a in accounts)))
        bench.run("users", "erase", f"reddit-{accounts[-1]}", "--yes")  # or no post would be checked for a tombstone
        dump = posts.write_dump(bench.folder / "RC.ndjson", posts.invented(supply, POSTS, PEOPLE))
        first, again = bench.run("ingest", dump), bench.run("ingest", dump)
        with psycopg.connect(bench.environment["MONITOR_DATABASE_URL"], autocommit=True) as connection:
            peer = _peer(connection)
    rate, both = POSTS / first.seconds, POSTS / sum(peer.values())
    figures.heading(f"Importing {POSTS:,} posts of {PEOPLE:,} people on PostgreSQL", "ingest", "COPY")
    figures.row("Against all the rows that it writes: posts and queue", rate, both, "/s", at_least=0.5)
    figures.row("Against the rows of posts alone", rate, POSTS / peer["posts"], "/s", at_least=0.5)
    figures.row("The same dump again, against posts and queue", POSTS / again.seconds, both, "/s")
    print(f"The import took {first.cpu_seconds:.1f} s of processor time, and {first.peak_mb:.0f} MB at its peak.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
