"""Signs of life: in the database for `status`, in a file for a supervisor, and to an outside service."""

import json
import os
import socket
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from monitor.settings import Settings
from monitor.store import marks
from monitor.store.database import Database

EVERY = timedelta(seconds=20)
FORGOTTEN_AFTER = timedelta(days=1)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Beat:
    name: str
    at: datetime
    device: str | None


def beats(connection: Connection, role: str) -> list[Beat]:
    """The newest first."""
    found = {name: json.loads(value) for name, value in marks.starting(connection, f"{role} ").items()}
    listed = [Beat(name, datetime.fromisoformat(at), device) for name, (at, device) in found.items()]
    return sorted(listed, key=lambda beat: beat.at, reverse=True)


class Pulse:
    def __init__(self, role: str, database: Database, settings: Settings) -> None:
        self.role, self.database, self.settings = role, database, settings
        self.name = f"{role} {socket.gethostname()}" + f" {os.getpid()}" * (role == "worker")
        self.last: datetime | None = None

    def beat(self, now: datetime, device: str | None = None) -> None:
        if self.last and timedelta() <= now - self.last < EVERY:
            return
        with self.database.write() as connection:
            for old in beats(connection, self.role) if not self.last else ():
                if abs(now - old.at) > FORGOTTEN_AFTER:
                    marks.remove(connection, old.name)
            marks.put(connection, self.name, json.dumps([now.isoformat(), device]))
        self.last = now
        try:
            if self.settings.heartbeat_file:
                self.settings.heartbeat_file.touch()
        except OSError as error:
            log.error("heartbeat_failed", cause=error.strerror)

    def stop(self) -> None:
        with self.database.write() as connection:
            marks.remove(connection, self.name)


def ping_heartbeat_url(settings: Settings) -> None:
    if not settings.heartbeat_url:
        return
    import requests

    try:
        requests.get(settings.heartbeat_url.get_secret_value(), timeout=settings.request_seconds).raise_for_status()
    except requests.RequestException as error:  # its message holds the URL, which is a secret
        log.error("heartbeat_failed", cause=type(error).__name__)
