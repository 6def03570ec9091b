"""What the upgrade does with posts that schema 0003 stored."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from support import START, Clinic

from monitor.settings import Settings
from monitor.sources.post import Post
from monitor.store import fingerprints, tables
from monitor.store.database import Database

CREATED_AT, EDITED_AT = START - timedelta(days=100.5), START - timedelta(days=1)
# post_id, text, edited_at, is_scored
RELEASED_POSTS = [
    ("t1_greentext", ">be me\n>tired s=0.9", None, False),
    ("t3_partly", "a title\n\n> s=0.9\n\nthe end", None, True),
    ("t1_reply", "> s=0.9\n\nmy reply", None, True),
    ("t1_edited", "edited", EDITED_AT, True),
    ("1", "numbered row", None, True),
    ("2", "expired row", None, True),
]


def format_time(instant):
    return instant and instant.strftime("%Y-%m-%d %H:%M:%S.%f")


@pytest.fixture
def upgraded(home):
    home.mkdir()
    path = shutil.copyfile(Path(__file__).parents[1] / "released/0003.sqlite", home / "monitor.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript("PRAGMA foreign_keys = ON; DELETE FROM posts; DELETE FROM pauses")
        connection.execute("UPDATE users SET starts_at = '2026-01-01 00:00:00.000000', halted = NULL")
        for post_id, text, edited_at, is_scored in RELEASED_POSTS:
            connection.execute(
                "INSERT INTO posts (user_id, platform, post_id, created_at, edited_at, stored_at, text, truncated, "
                "revision, former) SELECT id, 'reddit', ?, ?, ?, ?, ?, 0, 1, '' FROM users WHERE name = 'ash'",
                (post_id, *map(format_time, (CREATED_AT, edited_at, START)), text),
            )
            connection.execute(
                "INSERT INTO scores (post, user_id, created_at, revision, model, language, suicide, depression, "
                "suicide_hits, depression_hits) SELECT id, user_id, created_at, 1, 'old', 'en', 0, 0, 0, 0 "
                "FROM posts WHERE post_id = ? AND ?",
                (post_id, is_scored),
            )
        digests = fingerprints.append_digests("", "expired row", "reddit")
        connection.execute("UPDATE posts SET text = '', gone = 'expired', former = ? WHERE post_id = '2'", (digests,))
    settings = Settings(home=home, secret_key="a-key-for-the-released-databases-only")
    with closing(Database(settings, upgrade=True)) as database:
        yield Clinic(database, settings)


def test_text_that_was_taken_for_quotes_is_queued_and_edits_are_dated(upgraded):
    assert sorted(post.own_text for post in upgraded.lease().posts) == [text for _, text, _, _ in RELEASED_POSTS[:2]]
    assert [row.created_at for row in upgraded.rows(tables.scores)].count(EDITED_AT) == 1


def test_importing_a_stored_table_again_adds_no_duplicates(upgraded):
    handle = upgraded.user().accounts[0].handle
    posts = [Post("reddit", post_id, handle, CREATED_AT, text) for post_id, text, _, _ in RELEASED_POSTS]
    for copies in (posts, [replace(post, post_id="") for post in posts]):
        assert upgraded.ingest(*copies).stored == {"known": len(posts)}
