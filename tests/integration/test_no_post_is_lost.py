"""A statement in a post of any shape, format and order of arrival raises an alert."""

import csv
import gzip
import json
from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from monitor.ingest import ingest_files
from monitor.sources.weibo import ID_EPOCH

CASE_COUNT = 80
STATEMENT = "s=0.9"
REDDIT_SHAPES = [
    "{}",
    ">be me\n>tired {}\nlol",
    ">:( {}",
    "> how are you? {}",
    "> their words\n\n{}",
    "my diary:\n> {}",
    ">!hidden {} !<",
    "@someone {} https://example.org",
    "filler " * 500 + "{}",
]
WEIBO_SHAPES = [
    "{}",
    "好累 {} [太开心]",
    "{} //@某人: 别人的话",
    "该账号因主人 {} 将不再更新",
    "> {}\n好",
    "{} ...全文",
]
SHAPES = {"comment": REDDIT_SHAPES, "submission": ["> {}\n\nthat is all", *REDDIT_SHAPES], "weibo": WEIBO_SHAPES}
# The texts of a post's copies, in the order in which they were made. None stands for the statement.
HISTORIES = {
    "single": [None],
    "repeated": [None, None],
    "edited": ["made soup", None],
    "edited twice": ["made soup", None, "never mind"],
    "deleted": [None, "[deleted]"],
    "removed": [None, "[removed]"],
    "failed fetch": [None, ""],
}


def write_json_lines(path, row):
    line = json.dumps(row).encode() + b"\n"
    path.write_bytes(gzip.compress(line) if path.suffix == ".gz" else line)


def write_csv(path, row):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([row.keys(), row.values()])


def write_weibo_copy(random, path_stem, uid, created_at, text):
    mid = str(int(created_at.timestamp()) - ID_EPOCH << 22)
    table_row = {"account": uid, "time": created_at.isoformat(), "text": text}
    if random.random() < 0.3:
        write_json_lines(path := path_stem.with_suffix(".jsonl"), {"_id": mid, "user": {"_id": uid}, "content": text})
    else:
        write_csv(path := path_stem.with_suffix(".csv"), table_row | random.choice([{}, {"post_id": mid}]))
    return path


def write_reddit_copy(random, path_stem, user, created_at, edited_at, is_submission, text):
    """Write one copy of the user's post in a random format, and return the path."""
    layout = random.choice(["dump", "table", "row number", "no id"][: 2 if is_submission else 4])
    title = {"title": "an evening"} if is_submission else {}
    if layout == "dump":
        row = {"id": "k9x2z", "author": user, "created_utc": created_at.timestamp(), "subreddit": "x"} | title
        row |= {"edited": bool(edited_at) and edited_at.timestamp(), "selftext" if is_submission else "body": text}
        write_json_lines(path := path_stem.with_suffix(random.choice([".ndjson", ".ndjson.gz"])), row)
        return path
    post_id = {"table": {"post_id": f"t{3 if is_submission else 1}_k9x2z"}, "row number": {"post_id": "1"}}
    time = created_at.isoformat() if layout == "table" else created_at.date().isoformat()
    row = {"account": user, "time": time, "text": text} | post_id.get(layout, {}) | title | {"platform": "reddit"}
    suffix, write = random.choice([(".csv", write_csv), (".jsonl", write_json_lines)])
    write(path := path_stem.with_suffix(suffix), row)
    return path


@pytest.mark.parametrize("seed", [1])
def test_a_planted_statement_raises_an_alert_and_every_row_is_counted(clinic, tmp_path, seed):
    """Each case has its own user, so that the cases share imports and scoring passes."""
    random, rounds, cases = Random(seed), [[] for _ in range(3)], {}
    for index in range(CASE_COUNT):
        clinic.enrol(user := f"user_{index}", weibo=(uid := str(9900000000 + index)))
        kind, history = random.choice(list(SHAPES)), random.choice(list(HISTORIES))
        statement = random.choice(SHAPES[kind]).format(STATEMENT)
        created_at, cases[user] = clinic.ago(days=random.choice([1, 5, 40]), seconds=23), (history, statement[:30])
        for position, text in enumerate(HISTORIES[history]):
            is_edit = position and history.startswith("edited")
            edited_at = created_at + timedelta(hours=position) if is_edit else None
            path_stem, text = tmp_path / f"{user}-{position}", statement if text is None else text
            if kind == "weibo":
                path = write_weibo_copy(random, path_stem, uid, created_at, text)
            else:
                path = write_reddit_copy(random, path_stem, user, created_at, edited_at, kind == "submission", text)
            random.choice(rounds).append(path)
    for paths, next_step in zip(rounds, random.sample([clinic.score, clinic.run, clinic.assess], 3), strict=True):
        random.shuffle(paths)
        intake = clinic.intake()
        tally = ingest_files(intake, dict.fromkeys(paths, 0), intake.directory.reading(None))
        assert (tally.row_count, tally.problems()) == (len(paths), [])
        next_step()
    alert_counts = Counter(alert.user for alert in clinic.run() if alert.risk == "suicide")
    assert {user: case for user, case in cases.items() if alert_counts[user] != 1} == {}
    intake = clinic.intake()
    all_paths = dict.fromkeys((path for paths in rounds for path in paths), 0)
    assert ingest_files(intake, all_paths, intake.directory.reading(None)).stored.keys() == {"known"}
