"""The geometry of a person's 30-day chart: posts, the assessment, the threshold and emotions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import groupby

from sqlalchemy import Connection

from monitor.risk.assessment import score_at, select_evidence, undismissed
from monitor.risk.fusion import Signal
from monitor.risk.rules import Risk, Rule, Rulebook
from monitor.store import assessments, history, thresholds
from monitor.store.history import User

DAYS, DAY = 30, timedelta(days=1)
LEFT, RIGHT, TOP, BOTTOM = 26, 332, 8, 108
MOOD_TOP, MOOD_HEIGHT = 116, 16
EMOTIONS = ("sadness", "fear", "anger", "disgust", "surprise", "joy", "neutral")


@dataclass(frozen=True, slots=True)
class Chart:
    risk: Risk
    score: float | None
    threshold: float
    threshold_y: float
    posts: Sequence[tuple[float, float, bool]]  # x, y, and whether it reaches the threshold
    lines: Sequence[str]  # SVG points; a time with no posts in its window is a break
    moods: Sequence[tuple[float, float, float, str]]  # x, y, height, emotion
    ticks: Sequence[tuple[float, datetime]]

    @property
    def emotions(self) -> list[str]:
        return [emotion for emotion in EMOTIONS if any(mood[3] == emotion for mood in self.moods)]


def _y(probability: float) -> float:
    return round(BOTTOM - probability * (BOTTOM - TOP), 1)


def draw(
    risk: Risk,
    signals: Sequence[Signal],
    emotions: Sequence[tuple[datetime, str]],
    rule: Rule,
    end: datetime,
    zone: tzinfo,
) -> Chart:
    start = end - DAYS * DAY

    def x(at: datetime) -> float:
        return round(LEFT + (at - start) / (end - start) * (RIGHT - LEFT), 1)

    shown = sorted((signal for signal in signals if start <= signal.created_at <= end), key=lambda s: s.probability)
    times = sorted(
        {start + n * DAY for n in range(DAYS + 1)} | {signal.created_at for signal in shown[-rule.top_k :][-8:]}
    )
    scores, lines = [(x(at), score_at(signals, rule, at)) for at in times], []
    for known, run in groupby(scores, key=lambda point: point[1] is not None):
        if known and (points := [(at, _y(score or 0)) for at, score in run]):
            steps = (
                f"{at},{before} {at},{y}" for (_, before), (at, y) in zip([points[0], *points], points, strict=False)
            )
            lines.append(" ".join(steps))
    days, moods = defaultdict(Counter[str]), []  # type: ignore[var-annotated]
    for at, emotion in emotions:
        if start < at <= end and emotion in EMOTIONS:
            days[min((at - start) // DAY, DAYS - 1)][emotion] += 1
    for day, counts in days.items():
        top = float(MOOD_TOP)
        for emotion in sorted(counts, key=EMOTIONS.index):
            height = MOOD_HEIGHT * counts[emotion] / counts.total()
            moods.append((x(start + day * DAY), round(top, 1), round(height, 1), emotion))
            top += height
    evidence = set(select_evidence(risk, shown, rule))
    dots = dict.fromkeys((x(s.created_at), _y(s.probability), s in evidence) for s in shown)
    ticks = [(x(at), at.astimezone(zone)) for at in (end - back * DAY for back in (30, 20, 10, 0))]
    return Chart(risk, scores[-1][1], rule.lowest_threshold, _y(rule.lowest_threshold), list(dots), lines, moods, ticks)


def charts(connection: Connection, wanted: Sequence[tuple[User, Risk]], end: datetime, zone: tzinfo) -> list[Chart]:
    book, ids = Rulebook(thresholds.overrides(connection)), list({user.id for user, _ in wanted})
    rules = [book.rule(risk, user.cohort, user.name) for user, risk in wanted]
    since = end - (DAYS + max((rule.window_days for rule in rules), default=0)) * DAY
    pasts, emotions = assessments.histories(connection, ids, since, end), history.emotions(connection, ids, since)
    return [
        draw(
            risk,
            undismissed(pasts[user.id].signals[risk], pasts[user.id].reviewed[risk], rule),
            emotions[user.id],
            rule,
            end,
            zone,
        )
        for (user, risk), rule in zip(wanted, rules, strict=True)
    ]
