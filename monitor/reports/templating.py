"""The template environment that reports and web pages share. Everything is escaped."""

from datetime import date, datetime, timedelta, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from monitor import formats
from monitor.alerts.export import remarks
from monitor.reports import chart
from monitor.risk.rules import ACUTE_LABEL, RISK_DEFINITIONS
from monitor.store.alert_search import Evidence
from monitor.words import translator

TEMPLATES = Path(__file__).with_name("templates")
STYLE = (TEMPLATES / "style.css").read_text(encoding="utf-8")
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]  # whatever the locale


def excerpt(post: Evidence, margin: int | None) -> list[str]:
    """The text before the passage, the passage and the text after it, each side cut to `margin` characters."""
    start, end = (post.passage_start or 0, post.passage_end or 0) if post.passage else (0, 0)
    before, after = post.text[:start], post.text[end:]
    if margin and len(before) > margin:
        before = "… " + before[-margin:].split(" ", 1)[-1]
    if margin and len(after) > (room := margin * (1 if post.passage else 3)):
        after = after[:room].rsplit(" ", 1)[0] + " …"
    return [formats.printable(part) for part in (before, post.text[start:end], after)]


@cache
def environment(language: str, zone: tzinfo, *more: Path) -> Environment:
    _ = translator(language)

    def short_day(day: date) -> str:
        return f"{day.month}月{day.day}日" if language == "zh" else f"{day.day} {MONTHS[day.month - 1]}"

    def long_day(day: date) -> str:
        return f"{day.year}年{short_day(day)}" if language == "zh" else f"{short_day(day)} {day.year}"

    def when(instant: datetime | None) -> str:
        return f"{long_day(at := instant.astimezone(zone))} {at:%H:%M}" if instant else _("never")

    def span(length: timedelta) -> str:
        if length < timedelta(hours=2):
            return _("{count} min", count=max(length // timedelta(minutes=1), 0))
        if length < timedelta(days=2):
            return _("{count} h", count=length // timedelta(hours=1))
        return _("{count} days", count=length.days)

    found = Environment(
        loader=FileSystemLoader([*more, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers: dict[str, Any] = {"_": _, "language": language, "zone": zone, "geometry": chart}
    found.globals |= helpers | {
        "excerpt": excerpt,
        "remarks": remarks,
        "risks": RISK_DEFINITIONS,
        "acute_label": ACUTE_LABEL,
    }
    found.filters |= {
        "when": when,
        "span": span,
        "short_day": short_day,
        "long_day": long_day,
        "score": "{:.2f}".format,
    }
    return found
