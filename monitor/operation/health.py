"""The checks behind `monitor status`, the metrics and the operator's messages. None names a participant."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from uuid import uuid4

from sqlalchemy import Connection

from monitor import detection, logs, nightly
from monitor.clock import MAX_SKEW, stamp
from monitor.collect import inbox
from monitor.coverage import COLLECTION_OVERDUE, TOKEN_ENDING, coverage
from monitor.errors import MonitorError, StoreError
from monitor.formats import counted
from monitor.models import description
from monitor.notify import rota as rotas
from monitor.notify.overdue import get_deadline
from monitor.operation.heartbeat import beats
from monitor.settings import CREDENTIALS, Settings
from monitor.sources.post import PLATFORMS
from monitor.store import (
    accounts,
    assessments,
    case_loads,
    clock_guard,
    duties,
    job_failures,
    marks,
    outbox,
    overview,
    queue,
    reachability,
    schema,
    serving,
)
from monitor.store.database import Database
from monitor.store.vault import Vault

DAEMON_SILENT, WORKER_SILENT, BACKLOG_AGE = timedelta(minutes=10), timedelta(minutes=5), timedelta(minutes=15)
MIN_FREE_BYTES, MIN_FREE_FRACTION = 100 * 10**6, 0.05  # the smaller one applies
WRITE_PROBE = "write_probe"
STALLED = ("authorisation expired", "unavailable", "stale export")


@dataclass(frozen=True, slots=True)
class Check:
    check: str
    ok: bool
    detail: str
    remedy: str | None = None
    value: float | None = None  # a count or an age in seconds


def _check(name: str, bad: object, detail: str, remedy: str, value: float | None = None) -> Check:
    return Check(name, not bad, detail, remedy if bad else None, value)


def failed(name: str, error: MonitorError) -> Check:
    return Check(name, False, str(error))


def _models(connection: Connection, now: datetime) -> str:
    folders = [description.SHIPPED / language for language in description.LANGUAGES]
    parts = [description.verified(description.read(folder), folder).version for folder in folders]
    parts += [f"{version} for {output}" for (_, output), version in serving.lineup(connection).versions.items()]
    outdated = serving.outdated_posts(connection, now)
    return ", ".join(parts) + f"; {counted(outdated, 'post')} to score again" * bool(outdated)


def _check_database(database: Database) -> Check:
    try:
        with database.write() as connection:
            marks.put(connection, WRITE_PROBE, uuid4().hex)  # only a write shows that the disk is full
    except StoreError as error:
        return failed("database", error)
    return Check("database", True, f"{'SQLite' if database.is_file else 'PostgreSQL'} at schema {schema.HEAD}")


def _check_disk(_connection: Connection, settings: Settings, _now: datetime) -> Iterator[Check]:
    with suppress(FileNotFoundError):  # on PostgreSQL, the home is created when first needed
        usage = shutil.disk_usage(settings.home)
        is_full = usage.free < min(MIN_FREE_BYTES, usage.total * MIN_FREE_FRACTION)
        detail = f"{usage.free / 10**6:,.0f} MB free in {settings.home}"
        yield _check("disk", is_full, detail, "Free some space: imports and reports need it.", usage.free)


def _check_clock(connection: Connection, _settings: Settings, now: datetime) -> Iterator[Check]:
    trusted_time = clock_guard.get_trusted_time(connection, now)
    detail = stamp(now)
    if trusted_time != now:
        detail += f", but the last run was at {stamp(trusted_time)}; retention and the expiry of consents are suspended"
    remedy = "Correct the system clock. If it is right, run `monitor db confirm-clock`."
    yield _check("clock", trusted_time != now, detail, remedy)


def _check_jobs(connection: Connection, _settings: Settings, now: datetime) -> Iterator[Check]:
    failures = job_failures.get_failures(connection, now)
    detail = "; ".join(f"{name} failed: {cause.rstrip('.')}" for name, cause in failures.items()) or "none is failing"
    yield _check("jobs", failures, detail, "Look for job_failed in the log.", len(failures))


def _check_installation(connection: Connection, settings: Settings, now: datetime) -> Iterator[Check]:
    try:
        Vault(settings).check_key(connection)  # not the daemon's vault, which outlives a lost file
    except MonitorError as error:
        yield failed("key", error)
    try:
        yield Check("models", True, _models(connection, now))
    except MonitorError as error:
        yield failed("models", error)


def _check_daemon(connection: Connection, now: datetime) -> Check:
    age = min((now - beat.at for beat in beats(connection, "daemon")), key=abs, default=None)
    if age is None:
        return Check("daemon", False, "it has not run", "Start `monitor run`.")
    seconds = age.total_seconds()
    if age < -MAX_SKEW:
        remedy = "Check the clock of each host, and that `monitor run` is running."
        return Check("daemon", False, f"its last heartbeat is {-seconds:,.0f} s in the future", remedy, seconds)
    return _check(
        "daemon", age > DAEMON_SILENT, f"last seen {max(seconds, 0):,.0f} s ago", "Start `monitor run`.", seconds
    )


def _check_processes(connection: Connection, settings: Settings, now: datetime) -> Iterator[Check]:
    yield _check_daemon(connection, now)
    if not settings.broker_url:
        yield Check("workers", True, f"none needed: the daemon scores, on the device {settings.device}")
        return
    from workers.app import Broker

    try:
        (broker := Broker(settings)).check()
        yield Check("broker", True, broker.address)
    except MonitorError as error:
        yield failed("broker", error)
    devices = Counter(beat.device for beat in beats(connection, "worker") if abs(now - beat.at) < WORKER_SILENT)
    detail = ", ".join(f"{count} on {device}" for device, count in devices.items()) or "none is running"
    yield _check("workers", not devices, detail, "Start `monitor worker`.", devices.total())


def _check_scoring(connection: Connection, _settings: Settings, now: datetime) -> Iterator[Check]:
    backlog, age = queue.backlog(connection, now), max(now - (queue.oldest(connection, now) or now), timedelta())
    detail = counted(
        backlog.waiting + backlog.leased, "post"
    ) + f", the oldest for {age // timedelta(minutes=1):,} min" * bool(age)
    yield _check("backlog", age > BACKLOG_AGE, detail, "Check that scoring runs, or add workers.", age.total_seconds())
    remedy = "Read them with `monitor users show`, then use `monitor run --once --retry-quarantined`."
    yield _check("quarantine", backlog.quarantined, counted(backlog.quarantined, "post"), remedy, backlog.quarantined)
    reduction = detection.describe_reduction(connection, now)
    yield _check("detection", reduction, reduction or "no post lacks the second stage", detection.REMEDY)
    failure_count = assessments.count_failures(connection)
    detail = f"{counted(failure_count, 'user')} cannot be assessed" if failure_count else "none is failing"
    remedy = "They get no alert. Look for assessment_failed in the log, and read their posts with `monitor users show`."
    yield _check("assessment", failure_count, detail, remedy, failure_count)


def _check_sources(connection: Connection, settings: Settings, now: datetime) -> Iterator[Check]:
    for platform in PLATFORMS:
        if not settings.collects(platform):
            yield Check(platform, True, f"skipped: it needs {', '.join(CREDENTIALS[platform])}")
        elif pause := accounts.paused(connection, platform):
            yield Check(
                platform,
                not pause.lasting,
                pause.problem,
                "Calls are paused and tried again." if pause.lasting else None,
            )
        else:
            yield Check(platform, True, "collecting")
    seen = [coverage(user, settings, now) for user in overview.sights(connection, now)]
    detail = ", ".join(f"{count:,} {state}" for state, count in Counter(one.state for one in seen).most_common())
    stalled = sum(one.state in STALLED or one.why == COLLECTION_OVERDUE for one in seen)
    yield _check(
        "coverage", stalled, detail or "nobody is enrolled", "See who and why with `monitor users list`.", stalled
    )
    if settings.collects("weibo"):
        ending = sum(one.why == TOKEN_ENDING for one in seen)
        yield _check(
            "tokens",
            ending,
            f"{ending:,} expiring within a week",
            "Send the links of `monitor users authorize`.",
            ending,
        )


def _check_inbox(connection: Connection, settings: Settings, _now: datetime) -> Iterator[Check]:
    aside_count, stuck_count = len(inbox.set_aside(settings)), inbox.count_stuck(connection)
    detail, remedies = f"{counted(aside_count, 'file')} set aside", []
    if aside_count:
        remedies.append(
            f"Read the reasons in {settings.inbox_folder / inbox.SET_ASIDE}, then repair or delete the files."
        )
    if stuck_count:
        detail += f", {stuck_count:,} stuck"
        remedies.append(
            "Give the service's user read and write permission on everything in the inbox, and remove links and "
            "abandoned downloads."
        )
    yield _check("inbox", remedies, detail, " ".join(remedies), aside_count + stuck_count)


def _check_case_work(connection: Connection, settings: Settings, now: datetime) -> Iterator[Check]:
    rota = rotas.load(connection, now)
    unlisted = sum(
        not (member := rota.named(label)) or not member.channels for label in case_loads.case_workers(connection)
    )
    detail = "no on-call contact has a channel" if rota.has_nobody_to_tell() else f"{len(rota.on_call())} on call"
    detail += f"; {counted(unlisted, 'case worker')} with no channel" * bool(unlisted)
    remedy = "Use `monitor staff add NAME --on-call --channel URL`."
    yield _check("contacts", rota.has_nobody_to_tell() and not settings.reports_only, detail, remedy)
    stuck = outbox.failing(connection)
    detail = (
        ", ".join(f"{counted(count, 'message')} to {name} failing" for name, count in stuck.items())
        or "no message is failing"
    )
    yield _check("delivery", stuck, detail, "Try the channels with `monitor staff test`.", sum(stuck.values()))
    names = outbox.list_past_failures(connection)
    detail = f"failed when last tried: {', '.join(names)}" if names else "none failed when last tried"
    yield _check("channels", names, detail, "Repair them, and confirm it with `monitor staff test`.", len(names))
    waiting = duties.waiting(connection)
    late = sum(now > get_deadline(duty.priority, duty.since, settings) for duty in waiting)
    detail = f"{len(waiting):,} awaiting acknowledgement, {late:,} overdue"
    yield _check("alerts", late, detail, "Find who holds them with `monitor alerts list --state open`.", late)
    night = marks.get(connection, nightly.DONE)
    since = night or marks.get(connection, nightly.FIRST)
    missed = since and now.date() - date.fromisoformat(since) > timedelta(days=2)
    yield _check(
        "report", missed, f"last written for {night}" if night else "none yet", "Look for job_failed in the log."
    )


CHECK_GROUPS = {
    "installation": _check_installation,
    "disk": _check_disk,
    "clock": _check_clock,
    "processes": _check_processes,
    "jobs": _check_jobs,
    "scoring": _check_scoring,
    "sources": _check_sources,
    "inbox": _check_inbox,
    "case work": _check_case_work,
}


def checks(database: Database, settings: Settings, now: datetime) -> list[Check]:
    """A group of checks that raises is reported as a problem, and the other groups still run."""
    results = [_check_database(database)]
    for name, run_checks in CHECK_GROUPS.items():
        try:
            with database.read() as connection:
                results += run_checks(connection, settings, now)
        except Exception as error:
            if not results[0].ok:
                break
            results.append(Check(name, False, f"cannot be checked: {logs.describe_error(error)}"))
    return results


def can_alert(database: Database, settings: Settings, results: list[Check], now: datetime) -> bool:
    """Return whether, by the `results` of `checks`, a new post could be scored and its alert reach someone."""
    required = {"database", "installation", "models", "processes", "broker", "workers"}
    required |= {"report"} if settings.reports_only else {"key"}
    if any(check.check in required and not check.ok for check in results):
        return False
    with database.read() as connection:
        on_call = {member.id for member in rotas.load(connection, now).on_call() if member.channels}
        return settings.reports_only or bool(on_call - reachability.find_unreachable_staff(connection))
