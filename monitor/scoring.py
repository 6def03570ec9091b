"""Scores what is pending, a leased batch at a time. Celery workers and the daemon both run this."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from itertools import accumulate, groupby
from typing import TYPE_CHECKING

import structlog

from monitor import clock as clocks
from monitor import detection
from monitor.clock import Clock
from monitor.errors import ModelError, MonitorError
from monitor.models.score import Score
from monitor.settings import Settings
from monitor.store import queue, serving
from monitor.store.database import Database

if TYPE_CHECKING:
    from monitor.models.scorer import Scorer

ScoreTexts = Callable[[Sequence[str]], Sequence[Score]]
HARMLESS = ["A walk in the park.", "今天去公园散步。"]
SLICE_CHARACTERS = 150_000  # under half a minute on two cores, even if every segment needs the second stage

log = structlog.get_logger()


def follow(scorer: Scorer, database: Database) -> Scorer:
    """Take up the models that are in use now."""
    with database.read() as connection:
        scorer.follow(serving.lineup(connection), partial(serving.files, connection))
    return scorer


def load_scorer(settings: Settings, database: Database, may_download: bool = True) -> ScoreTexts:
    """Without `may_download`, scoring never waits for an encoder, and the caller runs an `EncoderFetcher`."""
    from monitor.models.scorer import Scorer  # imports torch, which takes seconds

    scorer = Scorer(settings, may_download=may_download)

    def score(texts: Sequence[str]) -> Sequence[Score]:
        scores = follow(scorer, database).score(texts)
        if any(score.reduced for score in scores) and (failures := scorer.get_failures()):
            detection.record_failure(database, " ".join(failures), clocks.now())
        return scores

    check(score)
    return score


def check(score: ScoreTexts) -> None:
    """Load every model, and prove that it runs."""
    try:
        score(HARMLESS)
    except MonitorError:
        raise
    except Exception as error:
        raise ModelError(f"The models cannot score at all ({error}). Check the device and the installation.") from error


def _split_lease(lease: queue.Lease) -> list[queue.Lease]:
    """Return the lease in slices of about SLICE_CHARACTERS, with the newest posts first."""
    posts = sorted(lease.posts, key=lambda post: post.created_at, reverse=True)
    offsets = accumulate((len(post.text) for post in posts), initial=0)
    slices = groupby(zip(posts, offsets, strict=False), lambda pair: pair[1] // SLICE_CHARACTERS)
    return [queue.Lease(lease.token, [post for post, _ in pairs]) for _, pairs in slices]


def _score_slice(database: Database, score: ScoreTexts, lease: queue.Lease, clock: Clock) -> None:
    started = time.perf_counter()
    try:
        results = score([post.own_text for post in lease.posts])
    except MonitorError:
        raise
    except Exception as error:
        check(score)  # a broken device must not send every post to quarantine
        log.error("batch_failed", posts=len(lease.posts), exc_info=error)
        with database.write() as connection:
            queue.release(connection, lease, blame=True)
        return
    with database.write() as connection:
        stored = queue.complete(connection, lease, results, clock())
    log.info("batch_scored", posts=stored, seconds=round(time.perf_counter() - started, 3))


def score_batch(database: Database, score: ScoreTexts, settings: Settings, clock: Clock) -> int:
    """Returns how many posts it took on: none if none is waiting.

    Each slice is stored as soon as it is scored, and renews the lease of the rest: the second stage is slow.
    """
    with database.write() as connection:
        lease = queue.lease(connection, settings.batch_posts, clock(), settings.lease_seconds)
    if not lease:
        return 0
    try:
        for index, lease_slice in enumerate(_split_lease(lease)):
            if index:
                with database.write() as connection:
                    queue.renew_lease(connection, lease, clock() + timedelta(seconds=settings.lease_seconds))
            _score_slice(database, score, lease_slice, clock)
    except BaseException:
        with database.write() as connection:
            queue.release(connection, lease, blame=False)
        raise
    return len(lease.posts)
