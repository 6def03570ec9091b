"""Runs the daemon's jobs in isolation from each other, and schedules them on the monotonic clock."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC

from monitor import logs
from monitor.clock import LONG_AGO, Clock
from monitor.errors import JobPostponed
from monitor.store import job_failures
from monitor.store.database import Database


@dataclass(frozen=True, slots=True)
class Job:
    name: str  # in the log and in `monitor status`
    function: Callable[[], object]
    interval_seconds: float
    max_instances: int = 1


class JobRunner:
    """Logs each failure and records it for `monitor status`, until the same job succeeds."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self.database, self.clock = database, clock
        self.errors: dict[str, Exception] = {}  # by job name, from its latest attempt
        self.started_at = time.monotonic()
        self.finished_at: dict[str, float] = {}

    def run_job(self, name: str, function: Callable[[], object]) -> None:
        """Never raises an Exception."""
        with logs.failures_logged("job_failed", job=name):
            try:
                function()
            except JobPostponed:
                return
            except Exception as error:
                self.errors[name] = error
                with logs.failures_logged("job_failure_not_recorded", job=name), self.database.write() as connection:
                    job_failures.record_failure(connection, name, logs.describe_error(error), self.clock())
                raise
            finally:
                self.finished_at[name] = time.monotonic()
            self._record_success(name)

    def _record_success(self, name: str) -> None:
        self.errors.pop(name, None)
        with self.database.read() as connection:
            has_failure = job_failures.has_failure(connection, name)
        if has_failure:
            with self.database.write() as connection:
                job_failures.clear_failure(connection, name)

    def get_idle_seconds(self, name: str) -> float:
        """Return the time since a run of the job last finished, with or without success."""
        return time.monotonic() - self.finished_at.get(name, self.started_at)

    def run_until_stopped(self, jobs: Sequence[Job], stopping: threading.Event) -> None:
        """Block until `stopping` is set and the jobs in progress have finished.

        APScheduler's own intervals follow the wall clock: a step back suspends them. So a timer thread submits each
        job as overdue, and APScheduler supplies the thread pool and enforces `max_instances` by job id.
        """
        from apscheduler.schedulers.background import BackgroundScheduler

        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)  # a job that outlasts its interval is normal
        scheduler = BackgroundScheduler(
            executors={"default": {"type": "threadpool", "max_workers": sum(job.max_instances for job in jobs)}},
            job_defaults={"misfire_grace_time": None},
            timezone=UTC,
        )

        def submit_repeatedly(job: Job) -> None:
            options = {"id": job.name, "max_instances": job.max_instances, "replace_existing": True}
            while not stopping.is_set():
                scheduler.add_job(self.run_job, "date", [job.name, job.function], run_date=LONG_AGO, **options)
                stopping.wait(job.interval_seconds)

        timers = [threading.Thread(target=submit_repeatedly, args=[job], daemon=True) for job in jobs]
        scheduler.start()
        for timer in timers:
            timer.start()
        for timer in timers:
            timer.join()
        scheduler.shutdown()
