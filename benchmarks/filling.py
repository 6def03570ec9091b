"""Fills a service's database as if it had run for a month, with bulk SQL and made-up scores.

Each user has 30 posts. Four in a hundred have a suicide alert and two a depression alert, a third each open,
acknowledged and resolved. One in twenty has a stale export, and each case worker has a hundred users.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, bindparam, text

from benchmarks import posts
from benchmarks.service import Service, service
from monitor import nightly
from monitor.clock import LONG_AGO
from monitor.consent import NO_END
from monitor.models.score import UNSUPPORTED
from monitor.store import dialects, marks, tables

POSTS_EACH, CASE_LOAD, TEXTS, TEXT_LENGTH = 30, 100, 1009, 200
DATABASES = {"SQLite": False, "PostgreSQL": True}  # whether it needs the server

_STATEMENTS = (
    """INSERT INTO posts (id, user_id, platform, post_id, created_at, stored_at, text, truncated, revision, former)
    SELECT turn * :people + users.id, users.id, 'reddit', 't1_f' || (turn * :people + users.id), at, at, words,
        false, 1, ''
    FROM turns CROSS JOIN users JOIN texts ON number = (turn * :people + users.id) % :texts ORDER BY 1""",
    """INSERT INTO scores (post, user_id, created_at, revision, model, language, suicide, depression, suicide_hits,
        depression_hits, emotion)
    SELECT id, user_id, created_at, 1, 'made-up', CASE WHEN id % 997 = 0 THEN :unsupported ELSE 'en' END,
        CASE WHEN user_id % 25 = 1 AND (id - 1) / :people = 27 THEN 0.9 ELSE id % 101 / 1000.0 END,
        CASE WHEN user_id % 50 = 2 AND (id - 1) / :people % 4 = 3 THEN 0.8 ELSE id % 103 / 1000.0 END, 0, 0,
        CASE id % 7 WHEN 0 THEN 'sadness' WHEN 1 THEN 'joy' ELSE 'neutral' END
    FROM posts""",
    """INSERT INTO alerts (user_id, risk, priority, state, score, global_part, local_part, threshold, opened_at,
        updated_at)
    SELECT id, CASE id % 25 WHEN 1 THEN 'suicide' ELSE 'depression' END,
        CASE id % 25 WHEN 1 THEN 'urgent' ELSE 'routine' END,
        CASE id % 3 WHEN 1 THEN 'open' WHEN 2 THEN 'acknowledged' ELSE 'resolved' END, 0.9, 0.1, 0.9, 0.5, :then, :then
    FROM users WHERE id % 25 = 1 OR id % 50 = 2 ORDER BY id""",
    """UPDATE alerts SET acknowledged_at = :then, acknowledged_by = 'carer-0', reviewed_version = 1
    WHERE state <> 'open'""",
    "UPDATE alerts SET resolved_at = :then, resolved_by = 'carer-0', outcome = 'referred' WHERE state = 'resolved'",
    """INSERT INTO evidence (alert_id, post, revision, probability, text, truncated, model, passage_start, passage_end)
    SELECT alerts.id, post, 1, 0.9, text, false, model, 0, 40
    FROM alerts JOIN scores ON scores.user_id = alerts.user_id JOIN posts ON posts.id = post
    WHERE suicide > 0.5 OR depression > 0.5""",
    """INSERT INTO steps (alert_id, at, actor, action)
    SELECT id, :then, acknowledged_by, 'acknowledged' FROM alerts WHERE state <> 'open'""",
    """INSERT INTO duties (alert, user_id, priority, since, step)
    SELECT id, user_id, priority, :then, 0 FROM alerts WHERE state = 'open'""",
    """INSERT INTO assessments (user_id, risk, score, global_part, local_part, posts, assessed_at)
    SELECT id, risk, 0.1, 0.1, 0.1, 30, :then
    FROM users CROSS JOIN (SELECT 'suicide' AS risk UNION SELECT 'depression') AS risks ORDER BY id""",
    "INSERT INTO audit (at, actor, action, user_id) SELECT :then, 'system:benchmark', 'enrolled', id FROM users",
)


def user(number: int) -> str:
    """From 1."""
    return f"p-{number:07}"


def _enrol(connection: Connection, people: int, now: datetime) -> None:
    since, numbers = now - timedelta(days=60), range(1, people + 1)
    consent = {"consent_ref": "benchmark", "consent_date": since.date(), "consent_from": since.date()}
    consent |= {"starts_at": since, "ends_at": NO_END, "due_at": LONG_AGO}
    users = (
        {"name": user(n), "cohort": f"cohort-{n % 4}", "case_worker": f"carer-{(n - 1) // CASE_LOAD}"} | consent
        for n in numbers
    )
    dialects.insert_many(connection, tables.users, users)
    accounts = (
        {"user_id": n, "platform": "reddit", "handle": posts.handle(n)}
        | dict.fromkeys(("seen_until", "posted_at"), now if n % 20 else since)
        for n in numbers
    )
    dialects.insert_many(connection, tables.accounts, accounts)


def _fill(connection: Connection, supply: Sequence[str], people: int, now: datetime) -> None:
    def execute(statement: str, values: object) -> None:
        times = [bindparam(name, type_=tables.Instant) for name in ("then",) if f":{name}" in statement]
        connection.execute(text(statement).bindparams(*times), values)  # type: ignore[call-overload]

    if is_postgres := connection.dialect.name == "postgresql":
        execute("SET LOCAL session_replication_role = replica", {})  # which skips the checks of foreign keys
    _enrol(connection, people, now)
    execute("CREATE TEMPORARY TABLE turns (turn integer PRIMARY KEY, at timestamp)", {})
    execute("CREATE TEMPORARY TABLE texts (number integer PRIMARY KEY, words text)", {})
    turns = [{"n": n, "then": now - (POSTS_EACH - n) * timedelta(hours=22)} for n in range(POSTS_EACH)]
    execute("INSERT INTO turns VALUES (:n, :then)", turns)
    words = [{"n": n, "words": supply[n % len(supply)][:TEXT_LENGTH]} for n in range(TEXTS)]
    execute("INSERT INTO texts VALUES (:n, :words)", words)
    values = {"people": people, "texts": TEXTS, "unsupported": UNSUPPORTED, "then": now - timedelta(hours=2)}
    for statement in _STATEMENTS:
        execute(statement, values)
    if is_postgres:
        execute("SELECT setval('posts_id_seq', max(id)) FROM posts", {})
    marks.put(connection, nightly.DONE, now.date().isoformat())  # so that no run writes a report on the side


def settle(bench: Service) -> None:
    """What PostgreSQL's autovacuum would have done over the month."""
    if not bench.database.is_file:
        with bench.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


@contextmanager
def filled(supply: Sequence[str], people: int, *, postgres: bool) -> Iterator[Service]:
    """Every user is due for assessment."""
    with service(postgres=postgres, report_time="00:00") as bench:
        with bench.database.write() as connection:
            _fill(connection, supply, people, datetime.now(UTC))
        settle(bench)
        yield bench
