"""Invented people and posts, and what a run makes of them."""

import json
import random
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from support import Clinic

from monitor.settings import Settings
from monitor.sources.post import Post
from monitor.store import tables
from monitor.store.database import Database

WORD = "fernleaf"  # in every post, so that a leak shows


def handle(number):
    return f"p{number}_zz"


def invent(people, each, now):
    """Of every four people, the first has one suicidal post and the second is depressed."""
    posts = []
    for person in people:
        rng = random.Random(person)
        worst = rng.randrange(each) if person % 4 == 0 else None
        for n in range(each):
            suicide, depression = rng.random() / 5 + 0.7 * (n == worst), rng.random() / 5 + 0.5 * (person % 4 == 1)
            written = now.replace(microsecond=0) - timedelta(minutes=rng.randrange(60, 20 * 24 * 60))
            text = f"{WORD} s={suicide:.4f} d={depression:.4f}"
            posts.append(Post("reddit", f"t1_p{person}n{n}", handle(person), written, text))
    return posts


def write(path, posts):
    records = (
        {
            "id": post.post_id,
            "author": post.author,
            "created_utc": post.created_at.timestamp(),
            "edited": post.edited_at.timestamp() if post.edited_at else False,
            "body": post.text,
        }
        for post in posts
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@dataclass(frozen=True)
class Outcome:
    scores: dict  # (user, post id, risk) -> probability
    assessments: dict  # (user, risk) -> score
    alerts: list  # (user, risk, priority, the ids of the evidence)
    alert_scores: dict  # (user, risk) -> score


def outcome(clinic):
    users = {row.id: row.name for row in clinic.rows(tables.users)}
    posts = {row.id: (users[row.user_id], row.post_id) for row in clinic.rows(tables.posts)}
    scores, alerts = clinic.rows(tables.scores), clinic.alerts()
    return Outcome(
        {(*posts[row.post], risk): getattr(row, risk) for row in scores for risk in ("suicide", "depression")},
        {(users[row.user_id], row.risk): row.score for row in clinic.rows(tables.assessments)},
        sorted((a.user, a.risk, a.priority, tuple(sorted(post.post_id for post in a.evidence))) for a in alerts),
        {(alert.user, alert.risk): alert.score for alert in alerts},
    )


def enrol(clinic, posts):
    for author in dict.fromkeys(post.author for post in posts):
        clinic.enrol(author)


def undisturbed(home, posts, now, score=Clinic.score):
    """One process on a database of its own."""
    settings = Settings(home=home)
    with closing(Database(settings)) as database:
        clinic = Clinic(database, settings)
        clinic.now = now
        enrol(clinic, posts)
        clinic.ingest(*posts)
        score(clinic)
        clinic.assess()
        return outcome(clinic)
