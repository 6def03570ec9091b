"""Replays a user's history day by day, as if each alert had been resolved on the day that it opened."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from monitor.risk.assessment import Finding, Review, assess, select_evidence
from monitor.risk.fusion import Signal
from monitor.risk.rules import Risk, Rule

DAY = timedelta(days=1)
REVIEWED = Review(acute=True)  # a replayed post opens at most one alert


def replay(
    risk: Risk, signals: Sequence[Signal], rule: Rule, now: datetime, days: int
) -> Iterator[tuple[datetime, Finding]]:
    """Each alert of the last `days`: its day's end, and its finding. What came before them counts as dealt with."""
    strong = select_evidence(risk, signals, rule)
    reviewed = {(signal.post, signal.revision): REVIEWED for signal in strong if signal.created_at <= now - days * DAY}
    window = timedelta(days=rule.window_days)
    for evening in (now - back * DAY for back in reversed(range(days))):
        if any(evening - window <= s.created_at <= evening and (s.post, s.revision) not in reviewed for s in strong):
            known = [signal for signal in signals if evening - window <= signal.created_at <= evening]
            if finding := assess(risk, known, rule, evening, reviewed=reviewed).finding:
                reviewed |= {(signal.post, signal.revision): REVIEWED for signal in finding.evidence}
                yield evening, finding
