"""Reassesses due users, and opens or updates their alerts. Nothing here closes one: only a person may."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection

from monitor.clock import Clock
from monitor.logs import failures_logged
from monitor.risk.assessment import LATE_DAYS, WEEK, Finding, assess
from monitor.risk.priority import get_highest_priority, is_acute
from monitor.risk.rules import RISK_DEFINITIONS, Risk, Rule, Rulebook
from monitor.store import alerts, assessments, clock_guard, deletions, duties, imports, serving, thresholds, users
from monitor.store.alerts import Standing
from monitor.store.assessments import DueUser
from monitor.store.database import Database
from monitor.tuning import end_exceptions

USERS_AT_ONCE = 200
# Posts that were written under a consent are assessed after it runs out, but not after a pause or a withdrawal.
ASSESSED_CONSENT_STATES = ("active", "ended")

log = structlog.get_logger()


def _find_terms(text: str, column: str) -> list[str]:
    from monitor.models.lexicon import terms  # an idle run need not load it

    return terms(text, column)


def _get_notice(consent: str) -> str | None:
    return None if consent == "active" else consent


def _is_repeat(connection: Connection, user_id: int, finding: Finding, risk: Risk, now: datetime) -> bool:
    """A resolved episode of a lasting state does not recur because another model flags other posts of it."""
    rows = [signal.post for signal in finding.evidence]
    is_pooled_by_window = RISK_DEFINITIONS[risk].pooling == "window"
    return is_pooled_by_window and serving.only_scored_again(connection, user_id, risk, rows, now)


def _open_alert(connection: Connection, user: DueUser, risk: Risk, rule: Rule, finding: Finding, now: datetime) -> None:
    notice = _get_notice(user.consent)
    alert_id = alerts.create(connection, user.id, risk, finding, notice, now)
    alerts.add_evidence(connection, alert_id, 1, risk, finding.evidence, _find_terms)
    alerts.mark_acute(connection, alert_id, 1, [s for s in finding.evidence if is_acute(rule, s.acute)])
    if notice:
        alerts.add_step(connection, alert_id, now, f"consent {notice}")
    duties.announce(connection, alert_id, user.id, finding.priority, notice, now)
    log.info("alert_opened", alert=alert_id, priority=finding.priority)


def _update_score(connection: Connection, alert: Standing, rule: Rule, finding: Finding, now: datetime) -> None:
    """Keep the alert's highest score, unless a model has scored its evidence again: then the score follows that."""
    is_rescored = alerts.refresh_evidence(connection, alert.id, alert.risk)
    is_raised = get_highest_priority([alert.priority, finding.priority]) != alert.priority
    if not (is_rescored or is_raised or finding.fusion.score > alert.score):
        return
    figures = alerts.get_figures(finding)
    if rule.fusion == "max":  # the evidence includes posts that have since been edited or left the window
        strongest = max(row.probability for row in alerts.get_evidence(connection, alert.id).values())
        figures |= {"score": strongest, "local_part": strongest}
    alerts.change(connection, alert.id, now, **figures)
    if is_rescored and (old := f"{alert.score:.2f}") != (new := f"{figures['score']:.2f}"):
        alerts.add_step(connection, alert.id, now, "rescored", note=f"{old} → {new}")


def _update_alert(
    connection: Connection, user: DueUser, alert: Standing, rule: Rule, finding: Finding, now: datetime
) -> None:
    """Add new evidence and raise the priority, which never falls. Either is announced for a risk pooled by post."""
    stored, version = alerts.get_evidence(connection, alert.id), alert.version + 1
    added = [s for s in finding.evidence if (s.post, s.revision) not in stored]
    acute_keys = {key for key, row in stored.items() if row.acute}
    newly_acute = [s for s in finding.evidence if is_acute(rule, s.acute) and (s.post, s.revision) not in acute_keys]
    priority = get_highest_priority([alert.priority, finding.priority]) or alert.priority
    alerts.add_evidence(connection, alert.id, version, alert.risk, added, _find_terms)
    alerts.mark_acute(connection, alert.id, version, newly_acute)
    _update_score(connection, alert, rule, finding, now)
    if added or newly_acute:
        alerts.add_step(connection, alert.id, now, "new evidence")
    elif priority == alert.priority:
        return
    if priority != alert.priority:
        alerts.add_step(connection, alert.id, now, "priority raised")
    alerts.change(connection, alert.id, now, version=version, priority=priority)
    if RISK_DEFINITIONS[alert.risk].pooling == "post":
        alerts.change(connection, alert.id, now, state="open")
        duties.announce(connection, alert.id, user.id, priority, _get_notice(user.consent), now)


def follow_consent(connection: Connection, alert: Standing, consent: str, now: datetime) -> None:
    """An open alert never just vanishes: when consent stops, its case worker gets a notice to acknowledge."""
    notice = _get_notice(consent)
    if notice == alert.notice:
        return
    alerts.change(connection, alert.id, now, notice=notice)
    alerts.add_step(connection, alert.id, now, f"consent {notice or 'resumed'}")
    if notice:
        duties.announce(connection, alert.id, alert.user_id, alert.priority, notice, now)
    elif alert.state == "open":
        duties.change(connection, alert.id, notice=None)
    else:
        duties.end(connection, alert.id)


def _assess_users(connection: Connection, due: Sequence[DueUser], now: datetime) -> None:
    book = Rulebook(thresholds.overrides(connection, [user.name for user in due]))
    consent = {user.id: user.consent for user in due}
    assessed = [user for user in due if user.consent in ASSESSED_CONSENT_STATES]
    rules = {(user, risk): book.rule(risk, user.cohort, user.name) for user in assessed for risk in RISK_DEFINITIONS}
    days = max([LATE_DAYS, *(rule.window_days + WEEK.days for rule in rules.values())])
    active = [user for user in due if user.consent == "active"]
    windows = {user.id: max(rules[user, risk].window_days for risk in RISK_DEFINITIONS) for user in active}
    serving.queue_outdated(connection, windows, now)
    trusted_time = clock_guard.get_trusted_time(connection, now)
    since = min(now, trusted_time) - timedelta(days=days)
    histories = assessments.histories(connection, [user.id for user in assessed], since, now)
    already_open = {(alert.user_id, alert.risk): alert for alert in alerts.unresolved(connection, consent.keys())}
    for standing in already_open.values():
        follow_consent(connection, standing, consent[standing.user_id], now)
    results = []
    for (user, risk), rule in rules.items():
        past = histories[user.id]
        assess_at = partial(
            assess,
            risk,
            past.signals[risk],
            rule,
            unscored=past.unscored,
            importing=user.importing,
            reviewed=past.reviewed[risk],
        )
        result = assess_at(now)
        # A clock that has jumped must not move a new post out of the window.
        finding = result.finding if trusted_time == now else assess_at(trusted_time).finding
        if finding and (alert := already_open.get((user.id, risk))):
            _update_alert(connection, user, alert, rule, finding, now)
        elif finding and not _is_repeat(connection, user.id, finding, risk, now):
            _open_alert(connection, user, risk, rule, finding, now)
        if user.consent == "active":
            results.append((user.id, result))
    assessments.save(connection, list(consent), results, now)
    deletions.drop_assessed_versions(connection, [user.id for user in assessed])


def _assess_user(database: Database, user_id: int, now: datetime) -> None:
    """Assess one user in a transaction of their own. Record a failure, and schedule a retry."""
    try:
        with database.write() as connection:
            _assess_users(connection, assessments.claim_due(connection, now, 1, user_id), now)
    except Exception as error:
        log.error("assessment_failed", user_id=user_id, exc_info=error)
        with database.write() as connection:
            assessments.record_failure(connection, user_id, type(error).__name__, now)


def assess_before_halt(connection: Connection, user_id: int, now: datetime) -> None:
    """Assess the scores of a locked user who is about to be halted. A failure is logged and does not block the halt."""
    with failures_logged("assessment_failed"), connection.begin_nested():
        users.mark_one_due(connection, user_id)
        due = assessments.claim_due(connection, now, 1, user_id)
        _assess_users(connection, [replace(user, importing=False) for user in due], now)


def _assess_batch(database: Database, clock: Clock) -> int:
    """Assess up to `USERS_AT_ONCE` users in one transaction, or one by one if that fails. Return their count."""
    due: list[DueUser] = []
    try:
        with database.write() as connection:
            due = assessments.claim_due(connection, now := clock(), USERS_AT_ONCE)
            _assess_users(connection, due, now)
    except Exception:
        if not due:
            raise
        for user in due:
            _assess_user(database, user.id, clock())
    return len(due)


def assess_due(database: Database, clock: Clock) -> None:
    """Assess every due user that no other process holds."""
    with failures_logged("threshold_expiry_failed"):
        end_exceptions(database, clock())
    with database.write() as connection:
        for token in imports.abandoned(connection, clock()):
            imports.finish(connection, token)
    with database.write() as connection:
        assessments.wake_abandoned(connection, clock())
    while _assess_batch(database, clock) == USERS_AT_ONCE:
        pass
