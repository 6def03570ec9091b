"""What staff are told: an alert's number, its priority and a link. Never a name, a handle, a risk or a post's text."""

from collections.abc import Iterator
from typing import Any

from monitor.risk.rules import PRIORITIES
from monitor.words import Translate, translator

Message = dict[str, Any]  # as JSON: a kind, and its alerts or lines

MAX_LISTED_ALERTS = 15
REASONS = {
    "new": "to review",
    "escalated": "not acknowledged in time",
    "waiting": "waiting for review",
    "notice": "monitoring has stopped; review it and acknowledge the notice",
    "unfinished": "has no outcome yet",
    "assigned": "handed over to you",
    "handed over": "handed over to a colleague",
}


def link(public_url: str, alert: int | None = None) -> str:
    return public_url + (f"/alerts/{alert}" if alert else "/")


def _get_title(message: Message, _: Translate) -> str:
    priorities = {entry["priority"] for entry in message.get("alerts", []) if entry["reason"] != "handed over"}
    alert_titles = {"urgent": _("Urgent review needed"), "same-day": _("Review needed today")}
    default = _("A notice needs you") if priorities or message.get("unscored") else _("Hand-over")
    titles = {
        "alerts": next((title for priority, title in alert_titles.items() if priority in priorities), default),
        "digest": _("Daily digest"),
        "trouble": _("The service needs attention"),
        "well": _("The service is running"),
        "test": _("Test message"),
    }
    return f"monitor: {titles[message['kind']]}"


def _list_paragraphs(
    message: Message, listed_count: int, public_url: str, _: Translate
) -> Iterator[tuple[str, str | None]]:
    """Yield each paragraph's text and link, with the first `listed_count` alerts and a total for the rest."""
    entries = sorted(
        message.get("alerts", []),
        key=lambda entry: (entry["reason"] == "handed over", PRIORITIES.index(entry["priority"]), "acute" not in entry),
    )
    for entry in entries[:listed_count]:
        priority = _(entry["priority"])
        if "acute" in entry:
            priority = _("{priority}, with signs of a plan or an act", priority=priority)
        reason = _(REASONS[entry["reason"]])
        text = _("Alert {number}, {priority}: {reason}", number=entry["alert"], priority=priority, reason=reason)
        yield text, link(public_url, entry["alert"])
    if len(entries) > listed_count:
        urgent_count = sum(entry["priority"] == "urgent" for entry in entries)
        yield _("{count} in all, {urgent} of them urgent:", count=len(entries), urgent=urgent_count), link(public_url)
    if unscored_count := message.get("unscored"):
        yield _("Posts that could not be scored: {count}", count=unscored_count), link(public_url)
    if unseen_count := message.get("unseen"):
        yield _("People of yours who cannot be fully seen: {count}", count=unseen_count), f"{link(public_url)}people"
    if message["kind"] == "test":
        yield _("Alerts will reach you here."), None


def _truncate_bytes(text: str, max_bytes: int) -> str:
    if len(text.encode()) <= max_bytes:
        return text
    return text.encode()[: max(max_bytes - len("…".encode()), 0)].decode(errors="ignore") + "…"


def render_message(
    message: Message, message_id: str, language: str, public_url: str, *, max_bytes: int, markdown: bool = False
) -> tuple[str, str]:
    """Return a title and a body. To fit both in `max_bytes` of UTF-8, list fewer alerts, then shorten the `lines`."""
    translate = translator(language)
    title, footer, separator = _get_title(message, translate), f"ref {message_id[:8]}", "\n\n"
    for listed_count in range(MAX_LISTED_ALERTS, -1, -1):
        paragraphs = [
            (f"[{text}]({url})" if markdown else f"{text}\n{url}") if url else text
            for text, url in _list_paragraphs(message, listed_count, public_url, translate)
        ]
        if (free_bytes := max_bytes - len(separator.join([title, *paragraphs, footer]).encode())) >= 0:
            break
    lines = message.get("lines", [])
    if sum(len((line + separator).encode()) for line in lines) > free_bytes:
        lines = [_truncate_bytes(line, free_bytes // len(lines) - len(separator)) for line in lines]
    return title, separator.join([*paragraphs, *lines, footer])
