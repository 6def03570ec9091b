"""Writes alerts to a file or a stream, and records who took them."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from hashlib import sha256
from typing import IO, Any

from monitor import formats
from monitor.risk.rules import ACUTE_LABEL
from monitor.store import alert_search, audit
from monitor.store.alert_search import Alert, Evidence, Search
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database

FORMATS = ("jsonl", "csv", "xlsx", "fhir")
COLUMNS = [field.name for field in fields(Alert) if field.name != "user_id"]


def record(alert: Alert) -> dict[str, Any]:
    posts = [{name: value for name, value in formats.record(post).items() if name != "row"} for post in alert.evidence]
    return {name: getattr(alert, name) for name in COLUMNS} | {"evidence": posts}


def remarks(post: Evidence) -> list[str]:
    return (
        [ACUTE_LABEL] * post.acute
        + ["arrived cut"] * post.truncated
        + ["edited since"] * post.edited_since
        + [post.erased or ""] * bool(post.erased)
    )


def heading(post: Evidence) -> str:
    when = f"{post.created_utc:%Y-%m-%d %H:%M} UTC"
    if post.edited_utc:
        when += f" (edited {post.edited_utc:%Y-%m-%d %H:%M} UTC)"
    return ", ".join([when, f"{post.platform} {post.post_id}", f"probability {post.probability:.3f}", *remarks(post)])


def history(alert: Alert) -> str:
    return "\n".join(
        f"[{step.at_utc:%Y-%m-%d %H:%M} UTC] {step.action}"
        + f" ({step.actor})" * bool(step.actor)
        + f": {step.note}" * bool(step.note)
        for step in alert.steps
    )


def _explained(post: Evidence) -> str:
    passage = f"\n[passage] {post.passage}" if post.passage and post.passage != post.text.strip() else ""
    return f"[{heading(post)}]\n{post.text}{passage}" + f"\n[terms] {', '.join(post.terms or ())}" * bool(post.terms)


def write(stream: IO[bytes], alerts: Iterable[Alert], format_name: str, *, for_excel: bool = False) -> None:
    if format_name == "xlsx":
        from monitor.alerts import workbook

        workbook.write(stream, alerts)
    elif format_name == "fhir":
        from monitor.alerts import fhir

        stream.writelines(part.encode() for part in fhir.bundle(alerts))
    elif format_name == "jsonl":
        stream.writelines(formats.json_line(record(alert)).encode() for alert in alerts)
    else:
        stream.write(codecs.BOM_UTF8 * for_excel)  # or it would not read Chinese
        rows = (
            formats.record(alert) | {"evidence": "\n\n".join(map(_explained, alert.evidence)), "steps": history(alert)}
            for alert in alerts
        )
        formats.write_csv(codecs.getwriter("utf-8")(stream), rows, COLUMNS)  # type: ignore[arg-type]
    stream.flush()


def export(
    database: Database,
    search: Search,
    actor: Actor,
    opened: AbstractContextManager[IO[bytes]],
    writer: Callable[[IO[bytes], Iterable[Alert]], None],
    new_to: str | None = None,
) -> int:
    """With `new_to`, only alerts whose current revision that destination lacks. A complete write marks them."""
    destination = new_to and sha256(new_to.encode(errors="replace")).hexdigest()
    taken: list[Subject] = []
    revisions: dict[int, int] = {}

    def noted(alerts: Iterable[Alert]) -> Iterator[Alert]:
        for alert in alerts:
            taken.append(Subject(alert.user_id, alert.id))
            revisions[alert.id] = alert.export_revision
            yield alert

    complete = False
    try:
        with database.read() as connection, opened as stream:
            writer(stream, noted(alert_search.find(connection, replace(search, unexported_to=destination))))
        complete = True
    finally:  # part of an export may have been read
        with database.write() as connection:
            audit.record(connection, actor, "exported", taken, None if complete else "incomplete")
            if destination and complete:
                alert_search.mark_exported(connection, destination, revisions)
    return len(taken)
