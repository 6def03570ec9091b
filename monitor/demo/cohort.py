"""Writes the invented cohort as the files that an operator would have: a roster, a Reddit dump and Weibo tables."""

import csv
import json
import tomllib
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from monitor.sources import weibo

DAYS = 21
CASE_WORKERS = {"morgan": "en", "lin": "zh"}
PROCEDURE = "An example. Call the person now.\nIf they do not answer within 15 minutes, call the duty clinician."


def _write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def write_cohort(folder: Path, now: datetime) -> tuple[Path, Path]:
    """Returns the roster and the folder of posts. Each person's posts are spread over the last three weeks."""
    people = tomllib.loads(Path(__file__).with_name("cohort.toml").read_text(encoding="utf-8"))["people"]
    posts, consented = folder / "posts", (now - timedelta(days=DAYS + 1)).date()
    posts.mkdir()
    roster: list[Sequence[object]] = [("user", "reddit", "weibo", "case_worker", "consent_date", "consent_ref")]
    dump = []
    for number, person in enumerate(people):
        if "user" in person:
            accounts = (person.get("reddit"), person.get("weibo"))
            roster.append((person["user"], *accounts, person["case_worker"], consented, "invented"))
        count = len(person["posts"])
        ages = (timedelta(days=DAYS * (count - 1 - n) / count, hours=1 + number) for n in range(count))
        timed = [(int((now - age).timestamp()), text) for age, text in zip(ages, person["posts"], strict=True)]
        if "reddit" in person:
            dump += [
                {"id": f"{at:x}", "author": person["reddit"], "created_utc": at, "body": text} for at, text in timed
            ]
        else:
            rows = [(f"{(at - weibo.ID_EPOCH) << 22}\t", "", text) for at, text in timed]
            _write_table(posts / f"{person['weibo']}.csv", [("id", "bid", "正文"), *rows])
    (posts / "RC_demo.ndjson").write_text("".join(json.dumps(row) + "\n" for row in dump), encoding="utf-8")
    _write_table(folder / "people.csv", roster)
    return folder / "people.csv", posts
