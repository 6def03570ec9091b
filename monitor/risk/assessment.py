"""Decides whether a user's scores call for an alert, at which priority, and on which evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitor.risk.fusion import Fusion, Signal, fuse
from monitor.risk.priority import get_highest_priority, get_priority, get_thresholds, is_acute
from monitor.risk.rules import RISK_DEFINITIONS, Priority, Risk, Rule

LATE_DAYS = 90  # the maximum age of a post that opens a routine review
WEEK = timedelta(days=7)


class Review(NamedTuple):
    """How a resolved alert covered one revision of one post."""

    dismissed: bool = False  # as a false alarm
    acute: bool = False  # the alert showed it as a plan or an act


Reviewed = Mapping[tuple[int, int], Review]  # by (post, revision)


@dataclass(frozen=True, slots=True)
class Finding:
    priority: Priority
    fusion: Fusion
    evidence: Sequence[Signal]
    threshold: float  # the highest that the score reached, else the lowest


@dataclass(frozen=True, slots=True)
class Assessment:
    risk: Risk
    posts: int
    fusion: Fusion | None  # None without scored posts in the window: unknown, not low
    finding: Finding | None
    week_before: float | None = None


def select_evidence(risk: Risk, signals: Sequence[Signal], rule: Rule) -> list[Signal]:
    """Return the signals that reach a threshold by themselves."""
    lowest, acute_threshold = rule.lowest_threshold, rule.acute_threshold or inf  # a fast filter for ordinary posts
    candidates = (s for s in signals if s.probability >= lowest or (s.acute or 0) >= acute_threshold)
    return [s for s in candidates if get_priority(risk, rule, s.probability, s.acute, s.reduced)]


def _create_finding(risk: Risk, rule: Rule, priority: Priority, fusion: Fusion, evidence: list[Signal]) -> Finding:
    strongest = max(evidence, key=attrgetter("probability", "post"))
    if rule.fusion == "max":
        fusion = replace(fusion, score=strongest.probability, local_part=strongest.probability)
    thresholds = get_thresholds(risk, rule, strongest.acute, strongest.reduced).values()
    threshold = max((value for value in thresholds if value <= fusion.score), default=min(thresholds))
    return Finding(priority, fusion, evidence, threshold)


def _find_alert(risk: Risk, rule: Rule, recent: list[Signal], late: list[Signal]) -> Finding | None:
    evidence, late_evidence = select_evidence(risk, recent, rule), select_evidence(risk, late, rule)
    if evidence and len(recent) >= rule.min_posts:
        fusion = fuse(recent, rule)
        # A priority needs both a post and the fused score to reach its threshold.
        priorities = (get_priority(risk, rule, min(s.probability, fusion.score), s.acute, s.reduced) for s in evidence)
        if priority := get_highest_priority(priorities):
            return _create_finding(risk, rule, priority, fusion, evidence + late_evidence)
    if not late_evidence:
        return None
    late_rule = replace(rule, fusion="max")
    return _create_finding(risk, late_rule, "routine", fuse(late_evidence, late_rule), late_evidence)


def _get_review(signal: Signal, reviewed: Reviewed, rule: Rule) -> Review | None:
    """Return None for a post that needs a review, which includes one that first shows a plan or an act now."""
    review = reviewed.get((signal.post, signal.revision))
    return review if review and (review.acute or not is_acute(rule, signal.acute)) else None


def undismissed(signals: Sequence[Signal], reviewed: Reviewed, rule: Rule) -> Sequence[Signal]:
    """Posts that were dismissed as a false alarm leave the fusion."""
    if not reviewed:
        return signals
    return [s for s in signals if not ((review := _get_review(s, reviewed, rule)) and review.dismissed)]


def score_at(signals: Sequence[Signal], rule: Rule, instant: datetime) -> float | None:
    """What the assessment was then, by the posts that are known now."""
    start = instant - timedelta(days=rule.window_days)
    window = [signal for signal in signals if start <= signal.created_at <= instant]
    return fuse(window, rule).score if window else None


def assess(
    risk: Risk,
    signals: Sequence[Signal],
    rule: Rule,
    now: datetime,
    *,
    unscored: Sequence[datetime] = (),
    importing: bool = False,
    reviewed: Reviewed | None = None,
) -> Assessment:
    """`unscored` holds the times of the user's posts that await a score."""
    start = now - timedelta(days=rule.window_days)
    signals = undismissed(signals, reviewed or {}, rule)
    recent = [signal for signal in signals if signal.created_at >= start]
    # Unscored posts count as 0, so an alert opens as soon as no pending score could undo it.
    pending = [Signal(0, 0, created_at, 0.0) for created_at in unscored if created_at >= start]
    # Another alert opens only when the posts that nobody has reviewed cross the threshold themselves.
    unseen = [signal for signal in signals if not _get_review(signal, reviewed, rule)] if reviewed else signals
    fresh = [signal for signal in unseen if signal.created_at >= start]
    if RISK_DEFINITIONS[risk].pooling == "post":
        oldest = now - timedelta(days=LATE_DAYS)
        finding = _find_alert(risk, rule, fresh + pending, [s for s in unseen if oldest <= s.created_at < start])
    else:  # a mean over part of the window would depend on the order of arrival
        finding = None if pending or importing else _find_alert(risk, rule, fresh, [])
    fusion = fuse(recent, rule) if recent else None
    return Assessment(risk, len(recent), fusion, finding, score_at(signals, rule, now - WEEK))
