"""The daemon's jobs whose latest attempt failed."""

import json
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.store import marks

PREFIX = "job_failure "
MAX_AGE = timedelta(hours=1)  # a job that still fails is recorded again well within this


def record_failure(connection: Connection, job_name: str, cause: str, now: datetime) -> None:
    marks.put(connection, PREFIX + job_name, json.dumps([now.isoformat(), cause]))


def has_failure(connection: Connection, job_name: str) -> bool:
    return marks.get(connection, PREFIX + job_name) is not None


def clear_failure(connection: Connection, job_name: str) -> None:
    marks.remove(connection, PREFIX + job_name)


def get_failures(connection: Connection, now: datetime) -> dict[str, str]:
    """Return the cause by job name."""
    failures = sorted((name, *json.loads(value)) for name, value in marks.starting(connection, PREFIX).items())
    return {
        name.removeprefix(PREFIX): cause
        for name, failed_at, cause in failures
        if abs(now - datetime.fromisoformat(failed_at)) < MAX_AGE
    }
