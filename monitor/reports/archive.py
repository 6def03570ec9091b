"""The reports that are kept. Comments in each mark what is whose, so that it can be struck out later."""

import re
import shutil
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import IO

from monitor import formats
from monitor.settings import Settings
from monitor.store import audit, personal
from monitor.store.database import Database

AT_ONCE, PIECE_CHARACTERS = 5000, 2**19
_BLOCKS = {kind: re.compile(rf"<!--{kind}:(\d+)-->.*?<!--/{kind}-->", re.S) for kind in ("user", "post")}


def folder(settings: Settings) -> Path:
    return settings.home / "reports"


def path(settings: Settings, day: date, staff_id: int | None) -> Path:
    return folder(settings) / day.isoformat() / ("service.html" if staff_id is None else f"staff-{staff_id}.html")


def days(settings: Settings) -> list[date]:
    """The newest first."""
    return sorted((date.fromisoformat(found.name) for found in folder(settings).glob("[0-9]???-??-??")), reverse=True)


def pieces(report: IO[str]) -> Iterator[str]:
    """From its start, in pieces that split nobody's block."""
    report.seek(0)
    piece = ""
    while more := report.read(PIECE_CHARACTERS):
        piece += more + report.readline()
        opened = piece.rfind("<!--user:")
        whole = opened if opened > piece.rfind("<!--/user-->") else len(piece)
        yield piece[:whole]
        piece = piece[whole:]
    yield piece


def marked(html: str, kind: str) -> list[int]:
    return sorted({int(number) for number in re.findall(rf"<!--{kind}:(\d+)-->", html)})


def keeping(html: str, kind: str, kept: Container[int]) -> str:
    if all(number in kept for number in marked(html, kind)):
        return html
    return _BLOCKS[kind].sub(lambda block: block[0] if int(block[1]) in kept else "", html)


def _paged(numbers: list[int], find: Callable[[list[int]], set[int]]) -> set[int]:
    return set[int]().union(*(find(numbers[start : start + AT_ONCE]) for start in range(0, len(numbers), AT_ONCE)))


def current(database: Database, html: str) -> str:
    """Without the people who were erased since, and the posts whose text may no longer be shown."""
    with database.read() as connection:
        people = _paged(marked(html, "user"), lambda ids: personal.enrolled(connection, ids))
        posts = _paged(marked(html, "post"), lambda rows: personal.showable(connection, rows))
    return keeping(keeping(html, "user", people), "post", posts)


def record_reading(database: Database, user_ids: Collection[int], actor: audit.Actor, action: str, day: str) -> None:
    """An audit row for each person in the report, or one for the report if it names nobody."""
    shown = [audit.Subject(user_id) for user_id in sorted(user_ids)]
    with database.write() as connection:
        audit.record(connection, actor, action, shown or [audit.Subject()], day)


def _strike_out(database: Database, report: Path) -> bool:
    """Returns whether there was anything to strike out."""
    with report.open(encoding="utf-8") as old:
        if all(current(database, piece) == piece for piece in pieces(old)):
            return False
        with formats.private_file(report) as new:
            new.writelines(current(database, piece) for piece in pieces(old))
    return True


def clean(database: Database, report: Path) -> None:
    with suppress(FileNotFoundError):
        while _strike_out(database, report):  # again, in case another process struck something out meanwhile
            pass


def sweep(database: Database, settings: Settings) -> None:
    for draft in folder(settings).glob(f"*/{formats.DRAFT}*"):  # of a writer that was killed, or that will try again
        shutil.rmtree(draft, ignore_errors=True)
    for report in folder(settings).glob("*/*.html"):
        clean(database, report)


def mentions(settings: Settings, user_id: int) -> bool:
    for report in folder(settings).glob("*/*.html"):
        with report.open(encoding="utf-8", errors="replace") as stream:
            if any(f"<!--user:{user_id}-->" in piece for piece in pieces(stream)):
                return True
    return False


def drop_before(settings: Settings, day: date) -> None:
    for old in (one for one in days(settings) if one < day):
        shutil.rmtree(path(settings, old, None).parent)
