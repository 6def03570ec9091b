"""What the risk rule would have done with labelled people's posts, day by day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.evaluation.figures import Figure, Values, bootstrap, share
from monitor.risk.fusion import Signal
from monitor.risk.replay import DAY, replay
from monitor.risk.rules import BUILT_IN, Risk

MONTH_DAYS = 30
POSTS_A_DAY = 2  # for posts without times


@dataclass(frozen=True, slots=True)
class Timeline:
    days: int
    alerts: int
    first_alert: float  # in days after the first post; NaN without one


def simulated_times(count: int) -> list[datetime]:
    return [datetime(2020, 1, 1, tzinfo=UTC) + n * DAY / POSTS_A_DAY for n in range(count)]


def follow(risk: Risk, times: Sequence[datetime], scores: Sequence[float]) -> Timeline:
    """Under the default rule, with each alert resolved on its day."""
    signals = [Signal(n, 1, at, score) for n, (at, score) in enumerate(zip(times, scores, strict=True))]
    first, days = min(times), (max(times) - min(times)) // DAY + 1
    end = first + days * DAY - timedelta(microseconds=1)
    opened = [evening for evening, _ in replay(risk, signals, BUILT_IN[risk], end, days)]
    return Timeline(days, len(opened), (opened[0] - first) // DAY if opened else np.nan)


def figures(at_risk: Sequence[Timeline], others: Sequence[Timeline]) -> Iterator[Figure]:
    delays, caught = np.array([one.first_alert for one in at_risk]), np.array([one.alerts > 0 for one in at_risk])
    alerts, months = np.array([one.alerts for one in others]), np.array([one.days / MONTH_DAYS for one in others])

    def found(weights: Values) -> dict[str, float]:
        waits = np.repeat(delays[caught], weights[caught].astype(int))
        delay = float(np.median(waits)) if len(waits) else np.nan
        return {"alerted": share(weights @ caught, weights.sum()), "median days to the first alert": delay}

    def false(weights: Values) -> dict[str, float]:
        rate = share(weights @ alerts, weights @ months)
        return {"alerted": share(weights @ (alerts > 0), weights.sum()), "false alerts per person-month": rate}

    for group, people, measure in (("people at risk", at_risk, found), ("other people", others, false)):
        if people:
            yield from bootstrap(group, measure, range(len(people)))
