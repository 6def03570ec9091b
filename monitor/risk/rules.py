"""The definition of each risk, and its rule: the default's settings, then the cohort's, then the user's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Literal, get_args

Risk = Literal["suicide", "self-harm", "depression"]
Scope = Literal["default", "cohort", "user"]
Priority = Literal["urgent", "same-day", "routine"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)  # highest first

# The shipped models are calibrated to these thresholds: see docs/risk.md.
SUICIDE_THRESHOLD = 0.5  # an ungraded `suicide` score is urgent from here
SAME_DAY_THRESHOLD = 0.3  # for `suicide` and `self_harm`
URGENT_THRESHOLD = 0.9  # a graded `suicide` score is urgent from here
ACUTE_THRESHOLD = 0.5
DEPRESSION_THRESHOLD = 0.25

ACUTE_LABEL = "Signs of a plan or an act"  # for case workers; a translation key


@dataclass(frozen=True)
class Rule:
    threshold: float
    fusion: Literal["sum", "max"]
    top_k: int
    min_posts: int
    beta: float = 0.4
    ranking: Literal["probability", "lexicon"] = "probability"
    window_days: int = 30
    # None for a risk with one priority.
    same_day_threshold: float | None = None
    urgent_threshold: float | None = None
    acute_threshold: float | None = None
    grading: bool | None = None
    all_urgent: bool | None = None

    @property
    def lowest_threshold(self) -> float:
        """No probability below this opens an alert."""
        return min(filter(None, (self.threshold, self.same_day_threshold, self.urgent_threshold)))


SETTINGS = [field.name for field in fields(Rule)]


@dataclass(frozen=True)
class RiskDefinition:
    name: Risk
    column: str  # in `Score` and `scores`, and the prefix of their `_hits`, `_start` and `_end` fields
    label: str  # for case workers; a translation key
    rule: Rule
    # "post": one post is enough, so an alert never waits, and a post older than the window opens a routine review.
    # "window": a lasting state, assessed once the whole window is scored.
    pooling: Literal["post", "window"]
    priority: Priority  # of an ungraded score at `rule.threshold`


RISK_DEFINITIONS: dict[Risk, RiskDefinition] = {
    definition.name: definition
    for definition in (
        RiskDefinition(
            name="suicide",
            column="suicide",
            label="Signs of suicide risk",
            rule=Rule(
                threshold=SUICIDE_THRESHOLD,
                fusion="max",
                top_k=7,
                min_posts=1,
                same_day_threshold=SAME_DAY_THRESHOLD,
                urgent_threshold=URGENT_THRESHOLD,
                acute_threshold=ACUTE_THRESHOLD,
                grading=True,
                all_urgent=False,
            ),
            pooling="post",
            priority="urgent",
        ),
        RiskDefinition(
            name="self-harm",
            column="self_harm",
            label="Signs of self-harm",
            rule=Rule(threshold=SAME_DAY_THRESHOLD, fusion="max", top_k=7, min_posts=1),
            pooling="post",
            priority="same-day",
        ),
        RiskDefinition(
            name="depression",
            column="depression",
            label="Signs of depression",
            rule=Rule(threshold=DEPRESSION_THRESHOLD, fusion="sum", top_k=8, min_posts=5),
            pooling="window",
            priority="routine",
        ),
    )
}
BUILT_IN = {risk: definition.rule for risk, definition in RISK_DEFINITIONS.items()}


@dataclass(frozen=True)
class Override:
    scope: Scope
    name: str  # of the cohort or user; empty for the default
    risk: Risk
    values: Mapping[str, Any]
    reason: str | None = None
    ends_at: datetime | None = None


def _derive_thresholds(default: Rule, threshold: float) -> dict[str, Any]:
    """Return the graded thresholds that `threshold` implies where the operator has not set them.

    A `threshold` above the default is a lower bound for all of them, so that nothing below it opens an alert.
    """
    names = ("same_day_threshold", "urgent_threshold", "acute_threshold")
    if default.same_day_threshold is None:
        return {}
    if threshold > default.threshold:
        return {name: max(getattr(default, name), threshold) for name in names}
    return {"same_day_threshold": min(default.same_day_threshold, threshold)}


def _resolve_rule(default: Rule, layers: Iterable[Mapping[str, Any]]) -> Rule:
    """Merge `layers`, widest scope first. A scope's `threshold` beats a wider scope's conflicting graded thresholds."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if threshold := layer.get("threshold"):
            if threshold > max(default.threshold, merged.get("threshold", 0)):
                for name in _derive_thresholds(default, threshold):
                    merged.pop(name, None)
            elif threshold < merged.get("same_day_threshold", 0):
                del merged["same_day_threshold"]
        merged |= layer
    if not merged:
        return default
    return replace(default, **_derive_thresholds(default, merged.get("threshold", default.threshold)) | merged)


class Rulebook:
    def __init__(self, overrides: Iterable[Override]) -> None:
        self.overrides = {(o.scope, o.name, o.risk): o for o in overrides}

    def rule(self, risk: Risk, cohort: str | None = None, user: str | None = None) -> Rule:
        """Each setting comes from the narrowest scope that sets it."""
        scopes: list[tuple[Scope, str]] = [("default", ""), ("cohort", cohort or ""), ("user", user or "")]
        overrides = (self.overrides.get((scope, name, risk)) for scope, name in scopes)
        return _resolve_rule(BUILT_IN[risk], [override.values for override in overrides if override])

    def proposing(self, scope: Scope, name: str, risk: Risk, values: Mapping[str, Any]) -> Rulebook:
        before = self.overrides.get((scope, name, risk))
        merged = Override(scope, name, risk, {**(before.values if before else {}), **values})
        return Rulebook([*self.overrides.values(), merged])


def laxer(values: Mapping[str, Any], usual: Rule) -> list[str]:
    """Return the names in `values` that would miss a post, or lower its priority, compared with the `usual` rule."""
    rule = replace(usual, **values)
    pooled = rule.fusion == "sum" or rule.ranking == "lexicon"
    found = {
        name: (getattr(rule, name) or 0) > (getattr(usual, name) or 0)
        for name in ("threshold", "same_day_threshold", "urgent_threshold", "acute_threshold", "grading", "min_posts")
    } | {
        "all_urgent": usual.all_urgent and not rule.all_urgent,
        "window_days": rule.window_days < usual.window_days,
        "fusion": (usual.fusion, rule.fusion) == ("max", "sum"),
        "ranking": (usual.ranking, rule.ranking) == ("probability", "lexicon"),
        "beta": pooled and rule.beta != usual.beta,
        "top_k": pooled and rule.top_k != usual.top_k,
    }
    return [name for name, is_laxer in found.items() if is_laxer]
