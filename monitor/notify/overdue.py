"""When an alert is sent, escalates and counts as overdue: for messages, the report, the pages and `status` alike."""

from datetime import datetime, timedelta

from monitor.clock import local
from monitor.settings import Settings
from monitor.store.alert_search import Alert

ROUTINE = timedelta(days=3)  # then the digest tells the next contact too
WITHOUT_OUTCOME = timedelta(days=1)
MAX_DEFERRAL = timedelta(hours=12)  # of a same-day message outside `business_hours`


def get_acknowledgement_timeout(priority: str, settings: Settings) -> timedelta:
    if priority == "urgent":
        return timedelta(minutes=settings.escalate_minutes)
    return timedelta(hours=settings.same_day_escalate_hours) if priority == "same-day" else ROUTINE


def get_send_time(priority: str, due_at: datetime, settings: Settings) -> datetime:
    """Return `due_at`, deferred to the start of `business_hours` if `priority` is same-day, by MAX_DEFERRAL at most."""
    if priority != "same-day" or not settings.business_hours:
        return due_at
    today = due_at.astimezone(settings.timezone).date()
    candidates = [due_at + MAX_DEFERRAL]
    for day in (today + timedelta(days=offset) for offset in (-1, 0, 1)):
        for period in settings.business_hours:
            end_day = day if period.start < period.end else day + timedelta(days=1)
            if day.weekday() in period.weekdays and due_at < local(end_day, settings.timezone, period.end):
                candidates.append(max(due_at, local(day, settings.timezone, period.start)))
    return min(candidates)


def get_deadline(priority: str, waiting_since: datetime, settings: Settings) -> datetime:
    """Return the time at which an unacknowledged alert or notice becomes overdue."""
    return get_send_time(priority, waiting_since, settings) + get_acknowledgement_timeout(priority, settings)


def is_overdue(alert: Alert, settings: Settings, now: datetime) -> bool:
    if alert.waiting_utc:
        return now > get_deadline(alert.priority, alert.waiting_utc, settings)
    return alert.state == "acknowledged" and now - (alert.acknowledged_utc or now) > WITHOUT_OUTCOME
