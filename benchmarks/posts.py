"""Reads the folder of posts that the user names, and writes rosters and dumps made from it."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from monitor.sources import files
from monitor.sources.post import PLATFORMS, Platform, Post, Reading


class _Everyone:
    def __contains__(self, handle: object) -> bool:
        return True


def read(folder: Path) -> list[Post]:
    """Every post with text, in any format that `monitor ingest` reads. A roster beside `posts/` is passed over."""
    reading = Reading(dict.fromkeys(PLATFORMS, _Everyone()))
    paths = files.find([folder / "posts" if (folder / "posts").is_dir() else folder])
    found = (item for path in paths for item in files.read(path, reading, lambda _: None))
    return [item for item in found if isinstance(item, Post) and item.text.strip()]


def texts(folder: Path, platform: Platform | None = None) -> list[str]:
    """No two are equal. A folder with no posts of that platform gives those that it has."""
    posts = read(folder)
    return list(dict.fromkeys(post.text for post in [p for p in posts if p.platform == platform] or posts))


def handle(number: int) -> str:
    return f"bench_{number:07}"


def invented(supply: Sequence[str], count: int, people: int, days: int = 28) -> Iterator[Post]:
    """Reddit comments in order of time, by each of the people in turn, up to now. No two texts are equal."""
    end = datetime.now(UTC).replace(microsecond=0)
    for number in range(count):
        lap, place = divmod(number, len(supply))
        created_at = end - timedelta(seconds=(count - number) * days * 86_400 // count)
        text = f"{supply[place]} {lap}" if lap else supply[place]
        yield Post("reddit", f"t1_b{number:07x}", handle(number % people), created_at, text)


def dump_record(post: Post) -> dict[str, object]:
    """The least that a Reddit dump holds on a comment."""
    own = {"id": post.post_id[3:], "author": post.author, "created_utc": int(post.created_at.timestamp())}
    return own | {"body": post.text, "subreddit": "sample", "link_id": "t3_b0", "parent_id": "t3_b0"}


def write_dump(path: Path, posts: Iterable[Post]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(dump_record(post)) + "\n" for post in posts)
    return path


def write_roster(path: Path, accounts: Iterable[tuple[Platform, str]]) -> Path:
    """A user for each (platform, handle), whose consent covers all their posts."""
    with path.open("w", encoding="utf-8", newline="") as file:
        roster = csv.DictWriter(file, ["user", *PLATFORMS, "consent_date", "consent_ref"])
        roster.writeheader()
        for platform, name in dict.fromkeys(accounts):
            consent = {"consent_date": "2005-06-01", "consent_ref": "benchmark"}
            roster.writerow({"user": f"{platform}-{name}", platform: name, **consent})
    return path
