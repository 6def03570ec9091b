"""The daemon, and one pass of it. What is due is always worked out from the database."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Protocol

import structlog

from monitor import detection, logs, nightly, scoring
from monitor.alerts.lifecycle import assess_due
from monitor.clock import Clock
from monitor.collect import inbox
from monitor.collect.collector import LANES, Collector, collectors
from monitor.errors import BrokerError, InputError, SecretKeyError, StoreError
from monitor.ingest import Tally
from monitor.notify import delivery, digest, escalation, rota
from monitor.operation import health, watch
from monitor.operation.heartbeat import Pulse, beats, ping_heartbeat_url
from monitor.operation.jobs import Job, JobRunner
from monitor.operation.lifeline import Lifeline
from monitor.rights import erasure
from monitor.settings import Settings
from monitor.sources.post import Reason
from monitor.store import assessments, clock_guard, deletions, dialects, imports, outbox, queue
from monitor.store.database import Database

if TYPE_CHECKING:
    from monitor.operation.metrics import Metrics

RECOUNT_SECONDS = 10
FROZEN_SECONDS = 120  # of silence in the middle of a transaction
STALL_TIMEOUT_SECONDS = 300  # without a finished run of one of ALERT_JOBS
ALERT_JOBS = ("assessment", "escalation", "delivery")
MAINTENANCE_JOBS = ("digest", "report", "retention", "erasure", "deletion")

log = structlog.get_logger()


class Dispatcher(Protocol):
    def check(self) -> None:
        """Raise unless posts can be scored this way."""

    def work(self) -> int:
        """Get some pending posts scored. Returns how many this process took on itself."""


class InProcess:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self.database, self.settings, self.clock = database, settings, clock
        self.fetcher = detection.EncoderFetcher(database, settings, clock)  # started unless this is a single run

    @cached_property
    def score(self) -> scoring.ScoreTexts:
        return scoring.load_scorer(self.settings, self.database, not self.fetcher.is_alive())

    def check(self) -> None:
        """The models load when there is first something to score, so an idle run stays quick."""

    def work(self) -> int:
        return scoring.score_batch(self.database, self.score, self.settings, self.clock)


class Daemon:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self.database, self.settings, self.clock = database, settings, clock
        self.stopping = threading.Event()
        self.pulse = Pulse("daemon", database, settings)
        self.runner = JobRunner(database, clock)
        self.collectors = collectors(database, settings, clock, self.stopping)
        self.dispatcher: Dispatcher = InProcess(database, settings, clock)
        if settings.broker_url:
            from workers.app import Broker

            self.dispatcher = Broker(settings)
        self.functions: dict[str, Callable[[], object]] = {
            "heartbeat": self._record_heartbeat,
            "inbox": lambda: inbox.empty(database, settings, clock),
            "scoring": self.score,
            "assessment": lambda: assess_due(database, clock),
            "escalation": lambda: escalation.escalate(database, settings, clock()),
            "delivery": lambda: delivery.deliver(database, settings, clock),
            "digest": lambda: digest.send_if_due(database, settings, clock()),
            "report": lambda: nightly.write_reports(database, settings, clock),
            "retention": lambda: nightly.apply_retention(database, settings, clock),
            "erasure": lambda: erasure.finish(database, settings, clock),
            "deletion": self._erase_overdue_posts,
            "eviction": self._evict_frozen,
        }

    def run_jobs(self, *names: str) -> None:
        """Run each job once, in order. A failure stops no other job, and is kept in `runner.errors`."""
        for name in names:
            self.runner.run_job(name, self.functions[name])

    def _run_jobs_or_raise(self, *names: str) -> None:
        self.run_jobs(*names)
        for name in names:
            if error := self.runner.errors.get(name):
                raise error

    def assess(self) -> None:
        self._run_jobs_or_raise("assessment", "escalation")
        self.pulse.beat(self.clock())

    def deliver(self) -> None:
        self._run_jobs_or_raise("delivery")

    def keep_house(self) -> None:
        self._run_jobs_or_raise(*MAINTENANCE_JOBS)

    def _record_heartbeat(self) -> None:
        """Record the run for the clock guard, and show `status` a sign of life unless one of ALERT_JOBS hangs."""
        now = self.clock()
        with self.database.read() as connection:
            last_heartbeat_at = next((beat.at for beat in beats(connection, "daemon")), None)
            is_recorded = clock_guard.is_run_recorded(connection, now)
        if not is_recorded:
            with self.database.write() as connection:
                clock_guard.record_run(connection, now, last_heartbeat_at)
        if not self._has_stalled():
            self.pulse.beat(now)

    def _has_stalled(self) -> bool:
        timeout_seconds = STALL_TIMEOUT_SECONDS + self.settings.poll_seconds
        return any(self.runner.get_idle_seconds(name) > timeout_seconds for name in ALERT_JOBS)

    def collect_once(self) -> Tally:
        """Accounts that are nearly due count, or a run from cron would pass over every other turn."""
        tally = Tally()

        def import_inbox() -> None:
            try:
                tally.add(inbox.empty(self.database, self.settings, self.clock))
            except InputError as error:
                tally.drop(Reason.UNREADABLE, str(error).removesuffix("."))

        def poll_accounts(collector: Collector) -> None:
            tally.add(collector.round(timedelta(minutes=self.settings.collect_minutes / 2), None))

        self.run_jobs("heartbeat")
        self.runner.run_job("inbox", import_inbox)
        for collector in self.collectors:
            self.runner.run_job(collector.platform, partial(poll_accounts, collector))
        return tally

    def _erase_overdue_posts(self) -> None:
        now = self.clock()
        with self.database.write() as connection:
            if not clock_guard.is_suspect(connection, now):
                deletions.erase_overdue(connection, now)

    def _evict_frozen(self) -> None:
        """A process that froze, or whose host vanished, would keep its users locked and their alerts waiting."""
        with self.database.read() as connection:
            if evicted := dialects.evict_frozen(connection, FROZEN_SECONDS):
                log.warning("frozen_process_evicted", sessions=evicted)

    def watch(self, *, starting: bool = False) -> None:
        self._report_health(health.checks(self.database, self.settings, self.clock()), starting=starting)

    def _report_health(self, checks: list[health.Check], *, starting: bool) -> None:
        """Workers that were started with the daemon are still loading their models when it is `starting`."""
        reported = [check for check in checks if not (starting and check.check == "workers" and not check.ok)]
        if reported == checks or not all(check.ok for check in reported):
            watch.tell_operators(self.database, self.settings, reported, self.clock())
        required_jobs = {"scoring", *ALERT_JOBS} | ({"report"} if self.settings.reports_only else set())
        is_working = not (self._has_stalled() or any(name in self.runner.errors for name in required_jobs))
        if is_working and health.can_alert(self.database, self.settings, checks, self.clock()):
            ping_heartbeat_url(self.settings)

    def wrap_up(self) -> dict[str, int]:
        """The end of a single run. Returns how many messages are failing, by staff member."""
        self.run_jobs(*ALERT_JOBS, *MAINTENANCE_JOBS, "heartbeat")
        with self.database.read() as connection:
            watched = self.settings.heartbeat_url or rota.load(connection, self.clock()).operators()
        if watched:
            self.runner.run_job("health", self.watch)
        self.run_jobs("delivery")
        with self.database.read() as connection:
            return outbox.failing(connection)

    def score(self) -> None:
        while not self.stopping.is_set():
            with self.database.read() as connection:
                pending = queue.has_work(connection, self.clock())
            if not (pending and self.dispatcher.work()):
                return

    def once(self, progress: Callable[[int, int], None] = lambda _done, _total: None) -> queue.Backlog:
        """Score and assess everything, awaiting other processes' leases and imports."""
        self.dispatcher.check()
        self.runner.run_job("models", partial(detection.prepare_single_run, self.database, self.settings, self.clock))
        total, before, moved_at = 0, None, time.monotonic()
        while True:
            self.run_jobs("eviction")
            with self.database.read() as connection:
                importing = imports.running(connection, self.clock())
                backlog = queue.backlog(connection, self.clock())
            self.run_jobs(*ALERT_JOBS, "heartbeat")
            left = backlog.waiting + backlog.leased
            if not (left or importing or ("assessment" not in self.runner.errors and self._any_due())):
                return backlog
            if backlog != before or backlog.leased or not left:
                total, before, moved_at = max(total, left), backlog, time.monotonic()
            elif self.settings.broker_url and time.monotonic() - moved_at > self.settings.worker_wait_seconds:
                raise BrokerError(
                    f"No worker took any of the {left:,} pending posts in {self.settings.worker_wait_seconds:g} s. "
                    "Start `monitor worker` with the same database and broker, or unset MONITOR_BROKER_URL."
                )
            progress(total - left, total)
            recount_at, worked = time.monotonic() + RECOUNT_SECONDS, False
            while backlog.waiting and time.monotonic() < recount_at and (taken := self.dispatcher.work()):
                left, worked = left - taken, True
                progress(total - left, total)
            if not worked:  # counting a long queue is not free, and its end is far off anyway
                time.sleep(min(0.2 + left / 2000, self.settings.poll_seconds))

    def _any_due(self) -> bool:
        with self.database.read() as connection:
            return assessments.any_due(connection, self.clock())

    def check_health(self, metrics: Metrics, lifeline: Lifeline, rounds: Iterator[int]) -> None:
        """The lifeline reports what the outbox cannot: a failure of the database, the key or the delivery job."""
        checks = health.checks(self.database, self.settings, self.clock())
        metrics.show(checks, self.clock())
        try:
            with self.database.read() as connection:
                self.database.vault.cache_key(connection)
            self._report_health(checks, starting=not next(rounds))
        except StoreError as error:
            lifeline.tell(health.failed("key" if isinstance(error, SecretKeyError) else "database", error))
            raise
        problems = {check.check: check for check in checks if not check.ok}
        if problem := problems.get("database") or ("delivery" in self.runner.errors and problems.get("jobs")):
            lifeline.tell(problem)
        else:
            lifeline.renew()

    def forever(self) -> None:
        """Run until SIGTERM or SIGINT, which let the batch in hand finish. A failed job is logged and tried again."""
        from monitor.operation.metrics import Metrics

        with self.database.read() as connection:
            if rota.load(connection, self.clock()).has_nobody_to_tell() and not self.settings.reports_only:
                raise InputError(
                    "The daemon would have nobody to tell. Use `monitor staff add NAME --on-call --channel URL`, "
                    "or set reports_only = true if someone reads the reports."
                )
        with logs.failures_logged("job_failed", job="scoring"):  # alerts must go on escalating while the broker is down
            self.dispatcher.check()
        lifeline = Lifeline(self.database, self.settings, self.clock)
        self.runner.run_job("health", lifeline.renew)
        self.run_jobs("heartbeat")
        poll_seconds = self.settings.poll_seconds
        intervals, max_instances = {"deletion": self.settings.check_seconds}, {"delivery": delivery.LANES}
        jobs = [
            Job(name, function, intervals.get(name, poll_seconds), max_instances.get(name, 1))
            for name, function in self.functions.items()
        ]
        jobs += [Job(collector.platform, collector.collect, poll_seconds, LANES) for collector in self.collectors]
        check_health = partial(self.check_health, Metrics(self.settings), lifeline, count())
        jobs.append(Job("health", check_health, self.settings.check_seconds))
        jobs.append(
            Job("models", partial(detection.register_shipped_models, self.database), self.settings.check_seconds)
        )
        if isinstance(self.dispatcher, InProcess):
            self.dispatcher.fetcher.start()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        log.info("daemon_started", scoring="workers" if self.settings.broker_url else "in_process")
        self.runner.run_until_stopped(jobs, self.stopping)
        log.info("daemon_stopped")
