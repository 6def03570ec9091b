"""Two everyday commands on a small service, beside starting Python with click and SQLAlchemy.

python -m benchmarks.startup FOLDER_OF_POSTS
"""

import sys
from pathlib import Path
from statistics import median

from benchmarks import figures, filling, posts
from benchmarks.service import MONITOR, measure

USERS, ROUNDS = 200, 7
PEER = "import click, sqlalchemy"
COMMANDS: dict[str, list[object]] = {
    PEER: [sys.executable, "-c", PEER],
    "`users list`": [MONITOR, "users", "list"],
    "`run --once` with nothing to do": [MONITOR, "run", "--once"],
}


def main(folder: Path) -> None:
    supply = posts.texts(folder)
    figures.heading(f"Starting, with {USERS} users", "monitor", "two imports")
    for name, postgres in filling.DATABASES.items():
        with filling.filled(supply, USERS, postgres=postgres) as bench:
            bench.run("run", "--once")
            rounds = [[measure(words, bench.environment).seconds for words in COMMANDS.values()] for _ in range(ROUNDS)]
        medians = dict(zip(COMMANDS, map(median, zip(*rounds, strict=True)), strict=True))
        peer = medians.pop(PEER)
        for work, seconds in medians.items():
            figures.row(f"{work}, on {name}", seconds, peer, "s", at_most=3)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
