"""Maps one post's scores to a priority."""

from collections.abc import Iterable

from monitor.risk.rules import BUILT_IN, PRIORITIES, RISK_DEFINITIONS, Priority, Risk, Rule


def get_highest_priority(priorities: Iterable[Priority | None]) -> Priority | None:
    return min(filter(None, priorities), key=PRIORITIES.index, default=None)


def is_acute(rule: Rule, acute: float | None) -> bool:
    """Return whether the `acute` score shows a plan, means or an act."""
    return acute is not None and rule.acute_threshold is not None and acute >= rule.acute_threshold


def get_thresholds(risk: Risk, rule: Rule, acute: float | None, reduced: bool) -> dict[Priority, float]:
    """Return the probability at which a post reaches each priority, highest priority first."""
    if rule.same_day_threshold is None or rule.urgent_threshold is None:
        return {RISK_DEFINITIONS[risk].priority: rule.threshold}
    is_graded = rule.grading and acute is not None and not reduced
    urgent_threshold = rule.urgent_threshold if is_graded else rule.threshold
    if rule.all_urgent:
        return {"urgent": min(urgent_threshold, rule.same_day_threshold)}
    return {"urgent": urgent_threshold, "same-day": rule.same_day_threshold}


def get_priority(
    risk: Risk, rule: Rule, probability: float, acute: float | None = None, reduced: bool = False
) -> Priority | None:
    """Return the priority of one post under `rule`, or None if it reaches no threshold."""
    if is_acute(rule, acute):
        return "urgent"
    thresholds = get_thresholds(risk, rule, acute, reduced)
    return next((priority for priority, threshold in thresholds.items() if probability >= threshold), None)


def get_default_priority(
    suicide: float, acute: float | None, self_harm: float | None, reduced: bool
) -> Priority | None:
    """Return what one post would open under default settings: "urgent", "same-day" or None."""
    probabilities: dict[Risk, float | None] = {"suicide": suicide, "self-harm": self_harm}
    return get_highest_priority(
        get_priority(risk, BUILT_IN[risk], probability, acute, reduced)
        for risk, probability in probabilities.items()
        if probability is not None
    )
