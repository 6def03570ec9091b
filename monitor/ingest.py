"""Takes posts from sources into the store. Whatever consent does not cover is counted and dropped here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Connection

from monitor.clock import Clock
from monitor.consent import Consent, Exclusion
from monitor.errors import InputError, MonitorError
from monitor.sources import files
from monitor.sources.post import (
    MAX_POST_CHARACTERS,
    PLATFORMS,
    ColumnReport,
    Dropped,
    Gone,
    Item,
    Platform,
    Post,
    Reading,
    Reason,
    is_platforms_id,
)
from monitor.store import deletions, imports, posts, users
from monitor.store.database import Database
from monitor.store.imports import HOLD

CHUNK_POSTS, CHUNK_CHARACTERS = 10_000, 8_000_000
CLOCK_SKEW = timedelta(days=1)
EXAMPLES, SAMPLE_COUNT = 10, 5
CHANGES = ("new", "updated")
EXCLUSION_REASONS: dict[Exclusion, Reason] = {
    "before_consent": Reason.BEFORE_CONSENT,
    "after_consent": Reason.CONSENT_ENDED,
    "withdrawn": Reason.CONSENT_ENDED,
    "during_pause": Reason.WHILE_PAUSED,
    "paused": Reason.USER_PAUSED,
}


@dataclass
class Tally:
    """Each row that was read is counted once, in `stored` or in `dropped`."""

    stored: Counter[posts.Outcome] = field(default_factory=Counter)
    erased: int = 0
    dropped: Counter[Reason] = field(default_factory=Counter)
    examples: dict[Reason, list[str]] = field(default_factory=lambda: defaultdict(list))
    column_reports: dict[str, ColumnReport] = field(default_factory=dict)  # by file and location
    paused_user_ids: set[int] = field(default_factory=set)  # of the rows dropped as USER_PAUSED
    # Only a dry run fills these two.
    by_user: Counter[str] = field(default_factory=Counter)  # the rows in `stored`, by user name
    samples: list[tuple[str, Post]] = field(default_factory=list)  # the first of them, with the user name

    @property
    def row_count(self) -> int:
        return self.stored.total() + sum(count for reason, count in self.dropped.items() if reason.counts_rows)

    def drop(self, reason: Reason, detail: str = "", count: int = 1) -> None:
        self.dropped[reason] += count
        if detail and (reason in (Reason.UNREADABLE, Reason.UNCOLLECTED) or len(self.examples[reason]) < EXAMPLES):
            self.examples[reason].append(detail)

    def add(self, other: Tally) -> None:
        self.stored += other.stored
        self.erased += other.erased
        self.dropped += other.dropped
        self.column_reports |= other.column_reports
        for reason, details in other.examples.items():
            self.examples[reason] += details

    def problems(self) -> list[str]:
        return [detail for reason in Reason if reason.outcome == "refused" for detail in self.examples[reason]]

    def total(self, outcome: str) -> int:
        return sum(count for reason, count in self.dropped.items() if reason.outcome == outcome)


def _get_drop_reason(post: Post, consent: Consent | None) -> Reason | None:
    """Consent must cover the last edit. A post that was created during a pause stays private even if edited later."""
    if consent is None:
        return Reason.ERASED
    if post.edited_at and consent.get_exclusion(post.created_at) == "during_pause":
        return Reason.WHILE_PAUSED
    exclusion = consent.get_exclusion(post.written_at)
    return exclusion and EXCLUSION_REASONS[exclusion]


def _get_last_covered_time(consent: Consent, now: datetime) -> datetime:
    """Return the latest instant up to `now` at which an undated edit can have been made under `consent`."""
    boundaries = [*(period.ends_at for period in consent.periods), *(pause.starts_at for pause in consent.pauses)]
    candidates = [now, *(boundary - timedelta(seconds=1) for boundary in boundaries if boundary <= now)]
    return max(filter(consent.covers, candidates), default=now)


@dataclass(frozen=True)
class Directory:
    """Whose accounts are whose."""

    user_ids: dict[Platform, dict[str, int]]  # by handle
    people: dict[str, dict[Platform, str]] = field(default_factory=dict)  # each user's handles

    @cached_property
    def user_names(self) -> dict[int, str]:
        return {
            self.user_ids[platform][handle]: user
            for user, handles in self.people.items()
            for platform, handle in handles.items()
        }

    def reading(self, user: str | None, encoding: str = "utf-8", zone: tzinfo = UTC) -> Reading:
        if user is not None and user not in self.people:
            raise InputError(f"No user is called {user!r}. See `monitor users list --format csv`.")
        return Reading(self.user_ids, None if user is None else self.people[user], encoding, zone, self.people)


def directory(database: Database) -> Directory:
    found = Directory({platform: {} for platform in PLATFORMS})
    with database.read() as connection:
        for platform, handle, user_id, user in users.handles(connection):
            found.user_ids[platform][handle] = user_id
            found.people.setdefault(user, {})[platform] = handle
    return found


class Intake:
    """One import. Each chunk commits by itself, so a failure loses nothing that was stored before it."""

    def __init__(
        self, database: Database, clock: Clock, known: Directory | None = None, *, dry_run: bool = False
    ) -> None:
        self.database, self.clock, self.token, self.tally = database, clock, uuid4().hex, Tally()
        self.directory = known or directory(database)
        self.dry_run = dry_run
        self.on_accepted: Callable[[list[Post | Gone]], None] | None = None  # called after each chunk commits
        self.chunk: list[tuple[int, Post]] = []
        self.gone: list[tuple[int, Gone]] = []
        self.characters, self.renewed_at = 0, clock()
        self._planned_hashes: set[int] = set()  # of the posts that a dry run would have stored

    def take(self, items: Iterable[Item | ColumnReport], origin: str) -> None:
        latest, user_ids = self.clock() + CLOCK_SKEW, self.directory.user_ids
        for item in items:
            if isinstance(item, Dropped):
                self.tally.drop(item.reason, item.detail and f"{origin}, {item.detail}", item.count)
                continue
            if isinstance(item, ColumnReport):
                self.tally.column_reports[f"{origin}, {item.location}".rstrip(", ")] = item
                continue
            if (user_id := user_ids[item.platform].get(item.author)) is None:
                self.tally.drop(Reason.NOT_ENROLLED)
            elif isinstance(item, Gone):
                self.tally.drop(item.reason)
                self.gone.append((user_id, item))
            elif item.created_at > latest:
                self.tally.drop(Reason.BROKEN, f"{origin}, post {item.post_id}: it is dated in the future")
            elif len(item.text) > MAX_POST_CHARACTERS:
                over = f"it is over the limit of {MAX_POST_CHARACTERS:,} characters"
                self.tally.drop(Reason.BROKEN, f"{origin}, post {item.post_id}: {over}")
            else:
                is_edited_in_future = item.edited_at and item.edited_at > latest
                self.chunk.append((user_id, replace(item, edited_at=self.clock()) if is_edited_in_future else item))
                self.characters += len(item.text)
            if len(self.chunk) + len(self.gone) >= CHUNK_POSTS or self.characters >= CHUNK_CHARACTERS:
                self.flush()
        # Different ids mean different posts only within one table, so a chunk never holds two tables' own ids.
        if self.chunk and (last_id := self.chunk[-1][1].post_id) and not is_platforms_id(last_id):
            self.flush()

    def keep_alive(self) -> None:
        """In a long stretch of strangers' posts, what was found before it must not wait."""
        if abs(self.clock() - self.renewed_at) > HOLD / 6:
            self.flush()

    def flush(self) -> None:
        chunk, gone, self.chunk, self.gone, self.characters = self.chunk, self.gone, [], [], 0
        with self.database.write() as connection:
            # Consent is read under the users' locks, so an end of consent beats an import in flight.
            consents = users.lock_consents(connection, {user_id for user_id, _ in [*chunk, *gone]})
            now, covered = self.clock(), []
            for user_id, post in chunk:
                if not (reason := _get_drop_reason(post, consents.get(user_id))):
                    covered.append((user_id, post))
                    continue
                self.tally.drop(reason)
                if reason is Reason.USER_PAUSED:
                    self.tally.paused_user_ids.add(user_id)
                if post.deleted and post.post_id:
                    gone.append((user_id, Gone(post.platform, post.post_id, post.author, Reason.DELETED)))
            plan = posts.plan_writes(
                connection, self.database.vault, covered, lambda user_id: _get_last_covered_time(consents[user_id], now)
            )
            gone = [(user_id, item) for user_id, item in gone if user_id in consents]
            if self.dry_run:
                self._record_preview(covered, plan.outcomes)
                self.tally.erased += deletions.count_stored(connection, gone + plan.deletions, plan.inserted)
                self.renewed_at = now
            else:
                self._write(connection, covered, plan, gone + plan.deletions, now)
        outcome_counts = Counter(plan.outcomes)
        if deleted_count := outcome_counts.pop("deleted", 0):
            self.tally.drop(Reason.DELETED, count=deleted_count)
        self.tally.stored += outcome_counts
        if self.on_accepted and (covered or gone):
            accepted = [post for (_, post), outcome in zip(covered, plan.outcomes, strict=True) if outcome != "deleted"]
            self.on_accepted([*accepted, *(item for _, item in gone)])

    def _write(
        self,
        connection: Connection,
        covered: posts.Batch,
        plan: posts.WritePlan,
        gone: list[tuple[int, Gone]],
        now: datetime,
    ) -> None:
        posts.write_plan(connection, plan, now)
        if gone:
            self.tally.erased += deletions.erase(connection, self.database.vault, gone, now)
        posts.note_seen(connection, covered)
        changed = {user_id for (user_id, _), outcome in zip(covered, plan.outcomes, strict=True) if outcome in CHANGES}
        imports.hold(connection, self.token, changed, now + HOLD)
        if abs(now - self.renewed_at) > HOLD / 6:
            imports.renew(connection, self.token, now + HOLD)
            self.renewed_at = now

    def _record_preview(self, covered: posts.Batch, outcomes: list[posts.Outcome]) -> None:
        """Fill the dry run's part of the tally. A post that an earlier chunk would have stored becomes "known"."""
        for index, (user_id, post) in enumerate(covered):
            if outcomes[index] == "deleted":
                continue
            if (post_hash := hash(post)) in self._planned_hashes:
                outcomes[index] = "known"
            self._planned_hashes.add(post_hash)
            self.tally.by_user[user := self.directory.user_names[user_id]] += 1
            if len(self.tally.samples) < SAMPLE_COUNT:
                self.tally.samples.append((user, post))

    def finish(self) -> Tally:
        self.flush()
        with self.database.write() as connection:
            imports.finish(connection, self.token)
        return self.tally


def read_file(intake: Intake, path: Path, origin: str, reading: Reading, progress: Callable[[int], None]) -> None:
    try:
        intake.take(files.read(path, reading, progress), origin)
    except InputError as error:
        intake.tally.drop(Reason.UNREADABLE, f"{origin}: {error}")
    except MonitorError:
        raise
    except Exception as error:  # one odd file must not hold up all the others, least of all in the inbox
        cause = f"reading it failed with {type(error).__name__}, which is a fault in monitor. Please report it"
        intake.tally.drop(Reason.UNREADABLE, f"{origin}: {cause}")


def ingest_files(
    intake: Intake, sizes: Mapping[Path, int], reading: Reading, progress: Callable[[int], None] = lambda _: None
) -> Tally:
    """`progress` gets the bytes read so far."""
    done = 0

    def advance(position: int) -> None:
        intake.keep_alive()
        progress(done + position)

    for path, size in sizes.items():
        read_file(intake, path, str(path), reading, advance)
        done += size
        advance(0)
    return intake.finish()
