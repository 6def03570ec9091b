"""When same-day alerts are sent and escalate, and what messages say of priority."""

import json
from datetime import UTC, datetime

import pytest

from monitor import settings
from monitor.errors import InputError
from monitor.notify.overdue import get_send_time, is_overdue


def test_a_same_day_alert_is_sent_at_once_and_escalates_after_four_hours(ward, hooks):
    ward.ingest("h=0.9")
    assert [(alert.risk, alert.priority) for alert in ward.tick(hours=12)] == [("self-harm", "same-day")]
    assert json.loads(hooks.requests[0][2])["text"].startswith("monitor: Review needed today\n\nAlert 1, same-day")
    assert hooks.take() == [("morgan", "alerts", [(1, "new")])]
    ward.tick(minutes=239)
    assert hooks.take() == []
    ward.tick(minutes=1)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")])]
    ward.tick(hours=4)
    assert [name for name, _, entries in hooks.take("digest") if entries == [(1, "waiting")]] == ["morgan", "sam"]


def test_only_same_day_alerts_wait_for_business_hours(ward, hooks, configure):
    configure(business_hours="09:00-17:00")
    ward.configured().wait(hours=10)
    ward.ingest("h=0.9", ward.post("s=0.9", "elm"))
    ward.tick()
    assert hooks.take() == [("lin", "alerts", [(2, "new")])]
    ward.act(2, "referred", "lin")
    ward.ingest("h=0.8")
    assert not is_overdue(ward.tick(hours=10, minutes=59)[0], ward.settings, ward.now)
    assert hooks.take() == []
    for minutes, expected in ((1, ("morgan", "alerts", [(1, "new")])), (240, ("sam", "alerts", [(1, "escalated")]))):
        ward.tick(minutes=minutes)
        assert hooks.take() == [expected]


def test_a_rise_to_urgent_restarts_the_escalation_and_a_plan_is_listed_first(ward, hooks):
    ward.ingest(ward.post("s=0.4", "elm"))
    ward.edit("elm", case_worker="morgan")
    ward.tick()
    hooks.take()
    ward.ingest(ward.post("s=0.99", "elm"), "s=0.6 a=0.9")
    ward.tick(hours=1)
    paragraphs = json.loads(hooks.requests[0][2])["text"].split("\n\n")
    assert paragraphs[1].startswith("Alert 2, urgent, with signs of a plan or an act: to review")
    assert hooks.take() == [("morgan", "alerts", [(1, "new"), (2, "new")])]
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated"), (2, "escalated")])]


@pytest.mark.parametrize(
    ("business_hours", "due_at", "expected"),
    [  # 5 June 2026 is a Friday
        ("09:00-17:00", "05 09:00", "05 09:00"),
        ("9-5", "05 16:59", "05 16:59"),
        ("9 AM to 5:30pm", "05 17:30", "06 05:30"),
        ("０９：００～１７：００", "05 23:00", "06 09:00"),
        ("Monday – Friday, 0900-1700", "05 23:00", "06 11:00"),
        ("9:00-17:00 mon-fri", "07 23:00", "08 09:00"),
        ("Mon-Fri 9-17, Sat 10-12", "05 23:00", "06 10:00"),
        ("Sun-Thu 9-17; Fri, Sat 8-12, 13-15", "05 12:10", "05 13:00"),
        ("Fri 22:00-06:00", "06 05:00", "06 05:00"),
        ("00:00-24:00", "06 23:59", "06 23:59"),
    ],
)
def test_business_hours_defer_by_twelve_hours_at_most(configure, business_hours, due_at, expected):
    configure(business_hours=business_hours, timezone="America/New_York")
    loaded = settings.load()
    due_at, expected = (
        datetime.fromisoformat(f"2026-06-{text}").replace(tzinfo=loaded.timezone) for text in (due_at, expected)
    )
    assert get_send_time("same-day", due_at.astimezone(UTC), loaded) == expected


@pytest.mark.parametrize(
    "business_hours", ["mornings", "09:00", "Mon-Fri", "9-25", "9:75-17", "Mon-Fry 9-17", "13pm-5"]
)
def test_unreadable_business_hours_are_refused(configure, business_hours):
    configure(business_hours=business_hours)
    with pytest.raises(
        InputError, match=r"MONITOR_BUSINESS_HOURS is wrong.*(expected hours such as|not a time of day)"
    ):
        settings.load()
