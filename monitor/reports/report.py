"""Writes a report: one HTML file that asks for nothing else."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import IO

from sqlalchemy import Connection

from monitor import formats
from monitor.clock import local
from monitor.errors import InputError
from monitor.notify import rota
from monitor.reports import archive, content, templating
from monitor.settings import Settings
from monitor.store.alert_search import Search
from monitor.store.audit import Actor
from monitor.store.database import Database


@dataclass(frozen=True)
class Edition:
    day: date
    language: str
    case_worker: str | None = None  # None for the whole service


def _create_search(connection: Connection, case_worker: str | None, now: datetime) -> Search:
    """A staff member's report has the alerts of their queue, which includes those they cover or were escalated to."""
    if case_worker is None:
        return Search()
    schedule = rota.load(connection, now)
    if member := schedule.named(case_worker):
        return Search(reach=rota.reach(connection, schedule, member))
    return Search(case_workers=rota.spellings(connection, case_worker))


def render(database: Database, settings: Settings, edition: Edition, now: datetime) -> Iterator[str]:
    """An earlier day's report shows the alerts that were open at its report time."""
    today = now.astimezone(settings.timezone).date()
    if edition.day > today:
        raise InputError(f"{edition.day} is in the future. Give today or an earlier day.")
    end = now if edition.day == today else local(edition.day, settings.timezone, settings.report_time)
    with database.read() as connection:
        search = _create_search(connection, edition.case_worker, now)
        found = content.gather(connection, settings, search, end, now)
        template = templating.environment(edition.language, settings.timezone).get_template("report.html")
        cards = content.in_full(connection, found, settings)
        yield from template.generate(
            edition=edition, content=found, cards=cards, style=templating.STYLE, public_url=settings.public_url
        )


def hand_over(
    database: Database, settings: Settings, edition: Edition, actor: Actor, opened: AbstractContextManager[IO[str]]
) -> None:
    """The audit comes before the first byte, and whoever was erased while the report was made is left out."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as draft:
        try:
            draft.writelines(render(database, settings, edition, actor.at))
            shown = {user_id for piece in archive.pieces(draft) for user_id in archive.marked(piece, "user")}
        except OSError as error:
            with suppress(OSError):  # closing tries to write the rest
                draft.close()
            raise InputError(f"Cannot write in {tempfile.gettempdir()}: {error.strerror}. Check TMPDIR.") from None
        archive.record_reading(database, shown, actor, "exported a report", edition.day.isoformat())
        with opened as stream:
            stream.writelines(archive.current(database, piece) for piece in archive.pieces(draft))


def keep(database: Database, settings: Settings, edition: Edition, staff_id: int | None, now: datetime) -> Path:
    path = archive.path(settings, edition.day, staff_id)
    try:
        for folder in (settings.home, archive.folder(settings), path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {path.parent}: {error.strerror}. Check MONITOR_HOME.") from None
    with formats.private_file(path) as stream:
        stream.writelines(render(database, settings, edition, now))
    archive.clean(database, path)  # an erasure may have passed while it was written
    return path
