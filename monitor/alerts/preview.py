"""Shows what a change of thresholds would do, by replaying stored scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import ceil

from monitor.risk.assessment import WEEK
from monitor.risk.priority import is_acute
from monitor.risk.replay import DAY, replay
from monitor.risk.rules import PRIORITIES, Priority, Rule, Rulebook
from monitor.store import assessments, history, thresholds, users
from monitor.store.assessments import Outline
from monitor.store.database import Database
from monitor.tuning import Change

AlertCounts = Counter[tuple[Priority, int]]  # by priority and by the days for which the user was observed


@dataclass
class Preview:
    days: int = 0  # the longest history
    users: int = 0
    alerts_now: int = 0
    alerts_proposed: int = 0
    added: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    real_alerts: int = 0
    real_alerts_missed: list[int] = field(default_factory=list)
    alerts_a_week_now: float = 0
    alerts_a_week_proposed: float = 0
    priorities_a_week_now: dict[Priority, float] = field(default_factory=dict)
    priorities_a_week_proposed: dict[Priority, float] = field(default_factory=dict)


def _can_alert(outline: Outline, rules: Sequence[Rule]) -> bool:
    """No fusion exceeds its strongest post, so most users' scores need not be read."""
    return any(outline.strongest >= rule.lowest_threshold or is_acute(rule, outline.strongest_acute) for rule in rules)


def _compute_weekly_rates(counts: AlertCounts, longest_days: int) -> tuple[float, dict[Priority, float]]:
    """Return the sum of the users' weekly rates, in total and by priority.

    A history under a week counts as a week, so that one alert on a user's first day does not add 7 to the rate.
    """
    rates, min_days = dict.fromkeys(PRIORITIES, 0.0), min(WEEK.days, longest_days)
    for (priority, observed_days), count in counts.items():
        rates[priority] += WEEK.days * count / max(observed_days, min_days, 1)
    return round(sum(rates.values()), 2), {priority: round(rate, 2) for priority, rate in rates.items()}


def preview_change(database: Database, change: Change, days: int, now: datetime) -> Preview:
    result, risk, start = Preview(), change.risk, now - days * DAY
    current_counts, proposed_counts = AlertCounts(), AlertCounts()
    with database.read() as connection:
        users.require(connection, **change.whom)
        current_book = Rulebook(thresholds.overrides(connection))
        books = (current_book, current_book.proposing(change.scope, change.name, risk, change.values))
        for page in history.consenting_users(connection, now, **change.whom):
            rules = {user: [book.rule(risk, user.cohort, user.name) for book in books] for user in page}
            since = start - max(rule.window_days for pair in rules.values() for rule in pair) * DAY
            user_ids = [user.id for user in page]
            outlines = assessments.outlines(connection, user_ids, risk, since)
            real_alerts = history.real_alerts(connection, user_ids, risk, start)
            observed_days = {key: min(days, ceil((now - outline.oldest) / DAY)) for key, outline in outlines.items()}
            result.days = max([result.days, *observed_days.values()])
            result.users += len(page)
            replayed = [
                user
                for user in page
                if user.id in outlines and (user.id in real_alerts or _can_alert(outlines[user.id], rules[user]))
            ]
            histories = assessments.histories(connection, [user.id for user in replayed], since, now)
            for user in replayed:
                signals = histories[user.id].signals[risk]
                current, proposed = (
                    [finding for _, finding in replay(risk, signals, rule, now, days)] for rule in rules[user]
                )
                current_counts.update((finding.priority, observed_days[user.id]) for finding in current)
                proposed_counts.update((finding.priority, observed_days[user.id]) for finding in proposed)
                if bool(current) != bool(proposed):
                    (result.added if proposed else result.dropped).append(user.name)
                in_range = {signal.post for signal in signals if signal.created_at > start}
                caught = {signal.post for finding in proposed for signal in finding.evidence}
                judged = {alert: posts for alert, posts in real_alerts[user.id].items() if posts & in_range}
                result.real_alerts += len(judged)
                result.real_alerts_missed += [alert for alert, posts in judged.items() if not posts & caught]
    result.alerts_now, result.alerts_proposed = current_counts.total(), proposed_counts.total()
    result.alerts_a_week_now, result.priorities_a_week_now = _compute_weekly_rates(current_counts, result.days)
    result.alerts_a_week_proposed, result.priorities_a_week_proposed = _compute_weekly_rates(
        proposed_counts, result.days
    )
    return result
