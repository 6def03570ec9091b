"""What goes into one report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from monitor.coverage import STATES, Coverage, coverage
from monitor.notify import rota, unscored
from monitor.notify.overdue import is_overdue
from monitor.reports import chart
from monitor.risk.rules import Rulebook
from monitor.settings import Settings
from monitor.store import alert_search, duties, history, overview, post_notices, thresholds
from monitor.store.alert_search import Alert, Search
from monitor.store.history import Rise, User
from monitor.store.post_notices import PostNotice

CARDS_AT_ONCE = 200
RISE = 0.2  # of the threshold, in a week
CONSENT_WARNING = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Seen:
    """No more than a row shows, since every user may have one."""

    user_id: int
    user: str
    case_worker: str | None
    consent_until: date | None
    coverage: Coverage


@dataclass(slots=True)
class Card:
    """One person who needs attention."""

    user: User
    alerts: list[Alert] = field(default_factory=list)  # without evidence until `in_full`
    coverage: Coverage | None = None


@dataclass(slots=True)
class Content:
    end: datetime
    cards: Sequence[Card]
    overdue: Sequence[Alert]
    notices: Sequence[duties.Duty]
    rises: Sequence[Rise]
    people: int = 0
    unseen: list[Seen] = field(default_factory=list)
    ending: list[Seen] = field(default_factory=list)
    post_notices: Sequence[PostNotice] = ()


def _list_post_notices(connection: Connection, settings: Settings, search: Search, now: datetime) -> list[PostNotice]:
    if search.reach:
        return unscored.list_visible_notices(connection, rota.load(connection, now), search.reach.staff_id, settings)
    return [
        notice for notice in post_notices.list_unacknowledged(connection) if search.has_case_worker(notice.case_worker)
    ]


def gather(connection: Connection, settings: Settings, search: Search, end: datetime, now: datetime) -> Content:
    """Alerts and charts are as of `end`. Coverage and consent have no history, and are as of `now`."""
    case_workers = search.reach.case_workers if search.reach else search.case_workers
    cards: dict[int, Card] = {}
    for alert in alert_search.find(connection, replace(search, open_at=end, now=now), bare=True):
        card = cards.setdefault(alert.user_id, Card(User(alert.user_id, alert.user, alert.cohort)))
        card.alerts.append(alert)
    overdue = [alert for card in cards.values() for alert in card.alerts if is_overdue(alert, settings, end)]
    notices = [duty for duty in duties.of_erased(connection, search.reach) if search.has_case_worker(duty.case_worker)]
    book = Rulebook(thresholds.overrides(connection))
    rises = [
        rise
        for rise in history.rises(connection, now, 0.01, case_workers)
        if rise.score - rise.week_before >= RISE * (threshold := book.rule(rise.risk, rise.cohort, rise.user).threshold)
        and rise.score >= threshold / 2
    ]
    content, soon = Content(end, list(cards.values()), overdue, notices, rises), (now + CONSENT_WARNING).date()
    for user in overview.sights(connection, now, case_workers=case_workers):
        seen = Seen(user.id, user.user, user.case_worker, user.consent_until, coverage(user, settings, now))
        content.people += user.consent == "active"
        if user.id in cards:
            cards[user.id].coverage = seen.coverage
        if seen.coverage.is_poor or seen.coverage.why or user.consent == "paused":
            content.unseen.append(seen)
        if user.consent == "active" and user.consent_until and user.consent_until <= soon:
            content.ending.append(seen)
    content.unseen.sort(key=lambda seen: [*STATES, "paused"].index(seen.coverage.state))
    content.ending.sort(key=lambda seen: seen.consent_until or soon)
    content.post_notices = _list_post_notices(connection, settings, search, now)
    return content


def in_full(connection: Connection, content: Content, settings: Settings) -> Iterator[tuple[Card, list[chart.Chart]]]:
    """Each card with its evidence and its charts, read a page at a time."""
    for start in range(0, len(content.cards), CARDS_AT_ONCE):
        cards = content.cards[start : start + CARDS_AT_ONCE]
        wanted = [(card.user, alert.risk) for card in cards for alert in card.alerts]
        drawn = iter(chart.charts(connection, wanted, content.end, settings.timezone))
        search = Search(alert_ids=[alert.id for card in cards for alert in card.alerts])
        evidence = {alert.id: alert.evidence for alert in alert_search.find(connection, search)}
        for card in cards:
            alerts = [replace(alert, evidence=evidence.get(alert.id, ())) for alert in card.alerts]
            yield replace(card, alerts=alerts), [next(drawn) for _ in alerts]
