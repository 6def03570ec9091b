"""Alerts as a workbook: one sheet of alerts, and one of their evidence with each passage in bold."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from monitor import formats
from monitor.alerts.export import history, remarks
from monitor.errors import InputError
from monitor.store.alert_search import Alert, Evidence

# Each column with its width.
ALERTS = {"id": 7, "user": 18, "priority": 10, "risk": 12, "state": 14, "score": 8, "opened_utc": 17, "passage": 60}
ALERTS |= {"evidence": 11, "case_worker": 16, "cohort": 14, "threshold": 12, "global_part": 13, "local_part": 12}
ALERTS |= {"notice": 11, "outcome": 14, "acknowledged_by": 19, "resolved_by": 16, "resolved_utc": 17, "steps": 60}
ALERTS |= {"acute": 9, "model": 24, "uid": 34, "export_revision": 18}
EVIDENCE = {"alert": 8, "user": 18, "created_utc": 17, "probability": 13, "text": 90, "terms": 24, "remarks": 22}
EVIDENCE |= {"platform": 11, "post_id": 20, "edited_utc": 17}
MAX_ROWS = 1_048_575


class Sheet:
    """Every text is written as a string, so none can become a formula or a link."""

    def __init__(self, book: Any, title: str, columns: dict[str, int]) -> None:
        self.sheet, self.columns, self.rows = book.add_worksheet(title), list(columns), 0
        top = {"valign": "top"}
        self.plain, self.wrapped = book.add_format(top), book.add_format(top | {"text_wrap": True})
        self.urgent = book.add_format(top | {"bold": True, "font_color": "#9C1A1A", "bg_color": "#FDE7E4"})
        same_day = book.add_format(top | {"bold": True, "font_color": "#6B4700", "bg_color": "#FFEFC9"})
        self.priority_styles = {"urgent": self.urgent, "same-day": same_day}
        self.numbers = {float: book.add_format(top | {"num_format": "0.000"}), int: self.plain}
        self.time, self.bold = (
            book.add_format(top | {"num_format": "yyyy-mm-dd hh:mm"}),
            book.add_format({"bold": True}),
        )
        heading = book.add_format({"bold": True, "font_color": "white", "bg_color": "#23395B"})
        for n, (name, width) in enumerate(columns.items()):
            self.sheet.set_column(n, n, width)
            self.sheet.write_string(0, n, name, heading)
        self.sheet.freeze_panes(1, 2)
        self.sheet.set_landscape()
        self.sheet.fit_to_pages(1, 0)

    def _marked(self, column: int, parts: Sequence[str]) -> None:
        before, passage, after = map(formats.printable, parts)
        fragments = [fragment for fragment in (before, self.bold, passage, after) if fragment]
        self.sheet.write_rich_string(self.rows, column, *fragments, self.wrapped)

    def add(self, values: formats.Record) -> None:
        if self.rows == MAX_ROWS:
            raise InputError(f"The export is over a sheet's limit of {MAX_ROWS:,} rows. Filter it, or use jsonl.")
        self.rows += 1
        for n, name in enumerate(self.columns):
            if isinstance(value := values[name], tuple):
                self._marked(n, value)
            elif isinstance(value, datetime):
                self.sheet.write_datetime(self.rows, n, value, self.time)
            elif isinstance(value, bool):
                self.sheet.write_boolean(self.rows, n, value, self.urgent if value else self.plain)
            elif isinstance(value, int | float):
                self.sheet.write_number(self.rows, n, value, self.numbers[type(value)])
            elif value:
                style = self.priority_styles.get(value, self.wrapped) if name == "priority" else self.wrapped
                # The library takes a string within <r> and </r> for its own markup.
                text = formats.fitted(value)
                self.sheet.write_string(self.rows, n, f"{text} " if text.startswith("<r>") else text, style)

    def finish(self) -> None:
        self.sheet.autofilter(0, 0, self.rows, len(self.columns) - 1)


def _text(post: Evidence) -> str | tuple[str, str, str]:
    if not post.passage or post.passage == post.text or len(post.text) > formats.CELL_LIMIT // 2:
        return post.text
    return post.text[: post.passage_start], post.passage, post.text[post.passage_end :]


def write(stream: IO[bytes], alerts: Iterable[Alert]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "alerts.xlsx")
        try:
            with Workbook(path, {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch}) as book:
                summary, posts = Sheet(book, "Alerts", ALERTS), Sheet(book, "Evidence", EVIDENCE)
                for alert in alerts:
                    strongest = next((post.passage or post.text for post in alert.evidence if post.text), None)
                    shown = {"passage": strongest, "evidence": len(alert.evidence), "steps": history(alert)}
                    summary.add(formats.record(alert) | shown)
                    for post in alert.evidence:
                        words = {
                            "text": _text(post),
                            "terms": ", ".join(post.terms or ()),
                            "remarks": ", ".join(remarks(post)),
                        }
                        posts.add(formats.record(post) | {"alert": alert.id, "user": alert.user} | words)
                summary.finish()
                posts.finish()
        except FileCreateError as error:
            raise error.args[0] from None
        with path.open("rb") as written:
            shutil.copyfileobj(written, stream)
