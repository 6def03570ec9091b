"""The processor time and peak memory of importing one large table, as CSV and as one JSON document, on SQLite.

python -m benchmarks.tables [ROW_COUNT]
"""

import csv
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import posts
from benchmarks.service import service
from monitor.sources.post import Post

ROW_COUNT, PERSON_COUNT = 1_000_000, 1000
TEXT = "Walked to the market, bought leeks and bread, and made soup for the week."


def write_csv(path: Path, rows: Iterable[Post]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("account", "post_id", "time", "text"))
        writer.writerows((post.author, post.post_id, post.created_at.isoformat(), post.text) for post in rows)


def write_json(path: Path, rows: Iterable[Post]) -> None:
    path.write_text(json.dumps({"data": list(map(posts.dump_record, rows))}), encoding="utf-8")


def main(row_count: int) -> None:
    accounts = [posts.handle(number) for number in range(PERSON_COUNT)]
    for name, write, count in (("posts.csv", write_csv, row_count), ("posts.json", write_json, row_count // 5)):
        with service() as bench:
            bench.run(
                "users", "import", posts.write_roster(bench.folder / "people.csv", (("reddit", a) for a in accounts))
            )
            write(path := bench.folder / name, posts.invented([TEXT], count, PERSON_COUNT))
            run, megabytes = bench.run("ingest", path), path.stat().st_size / 1e6
        if not run.output.startswith(f"{count:,} new"):
            raise RuntimeError(f"Expected {count:,} new posts from {name}; `ingest` says: {run.output}")
        print(
            f"{name}: {count:,} rows, {megabytes:.0f} MB: {run.cpu_seconds:.1f} s of CPU, {run.peak_mb:.0f} MB at peak"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else ROW_COUNT)
