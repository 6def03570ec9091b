"""Lists and changes thresholds, and ends the exceptions that make alerts harder to raise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.risk.rules import BUILT_IN, RISK_DEFINITIONS, SETTINGS, Override, Risk, Rule, Rulebook, Scope, laxer
from monitor.store import audit, dialects, thresholds, users
from monitor.store.audit import Actor, Subject
from monitor.store.database import Database

LONGEST_EXCEPTION = timedelta(days=366)


@dataclass(frozen=True)
class Change:
    scope: Scope
    name: str
    risk: Risk
    values: Mapping[str, Any]  # None unsets

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            if value is not None and getattr(BUILT_IN[self.risk], name) is None:
                raise InputError(f"--{name.replace('_', '-')} does not apply to {self.risk}, which has one priority.")

    @property
    def whom(self) -> dict[str, str | None]:
        return {scope: self.name if self.scope == scope else None for scope in ("user", "cohort")}


def create_unset_change(scope: Scope, name: str, risk: Risk, settings: list[str]) -> Change:
    """Unset `settings`, or all if it is empty. The default's `grading` is unset only by name: that turns it on."""
    settings = settings or [setting for setting in SETTINGS if (scope, setting) != ("default", "grading")]
    return Change(scope, name, risk, dict.fromkeys(settings))


def in_force(database: Database, scope: Scope, name: str) -> list[tuple[Override, Rule]]:
    """What is set at a scope, and the rule that results. The default's are followed by every other scope's."""
    with database.read() as connection:
        if scope != "default":
            users.require(connection, **{scope: name})
        book = Rulebook(thresholds.overrides(connection))
        listed = [book.overrides.get((scope, name, risk), Override(scope, name, risk, {})) for risk in RISK_DEFINITIONS]
        if scope == "default":
            listed += [own for own in book.overrides.values() if own.scope != "default"]
        enrolled = users.enrolments(connection, [own.name for own in listed if own.scope == "user"])

    def rule(own: Override) -> Rule:
        if own.scope == "user":
            return book.rule(own.risk, enrolled[own.name].cohort, own.name)
        return book.rule(own.risk, own.name)

    return [(own, rule(own)) for own in listed]


def _get_rule(connection: Connection, book: Rulebook, change: Change) -> Rule:
    """Return the rule that `book` gives at the scope of `change`."""
    if change.scope == "user":
        return book.rule(change.risk, users.enrolment(connection, change.name).cohort, change.name)
    return book.rule(change.risk, change.name)


def _list_lax_settings(connection: Connection, book: Rulebook, change: Change) -> list[str]:
    """Return the settings at the scope of `change` that, once it is applied, are laxer than the wider scopes'.

    The wider scopes count both with and without their exceptions, which this scope's settings could outlast.
    """
    key = (change.scope, change.name, change.risk)
    merged = book.proposing(*key, change.values).overrides[key].values
    values = {name: value for name, value in merged.items() if value is not None}
    others = [override for other_key, override in book.overrides.items() if other_key != key]
    permanent = [_drop_exception(override) for override in others]
    usual_rules = [_get_rule(connection, Rulebook(overrides), change) for overrides in (others, permanent)]
    return list(dict.fromkeys(name for rule in usual_rules for name in laxer(values, rule)))


def _drop_exception(override: Override) -> Override:
    lax = laxer(override.values, BUILT_IN[override.risk]) if override.ends_at else []
    return replace(override, values={name: value for name, value in override.values.items() if name not in lax})


def _validate_exception(
    connection: Connection, book: Rulebook, change: Change, reason: str | None, until: datetime | None, now: datetime
) -> tuple[str | None, datetime | None]:
    """Return the reason and the end to store with `change`. Raise InputError if it needs them and they are missing."""
    if RISK_DEFINITIONS[change.risk].pooling != "post":
        if reason or until:
            raise InputError(f"--reason and --until do not apply to {change.risk}. Leave them out.")
        return None, None
    if not (lax := _list_lax_settings(connection, book, change)):
        return None, None
    before = book.overrides.get((change.scope, change.name, change.risk))
    changed_lax = [name for name in lax if change.values.get(name) is not None]
    if before and not (reason or until or changed_lax):
        return before.reason, before.ends_at
    if not (reason and until):
        affected = "everyone" if change.scope == "default" else f"this {change.scope}"
        raise InputError(
            f"That {(changed_lax or lax)[0]} makes {change.risk} alerts harder to raise for {affected}. "
            "Give --reason and --until."
        )
    if not now < until <= now + LONGEST_EXCEPTION:
        raise InputError(f"--until must be in the future and at most {LONGEST_EXCEPTION.days} days away.")
    return reason, until


def _store_change(
    connection: Connection, change: Change, actor: Actor, exception: tuple[str | None, datetime | None], remark: str
) -> bool:
    """Store `change`, and audit the old and new value of each setting that it affects. Return whether any changed."""
    old_book = Rulebook(thresholds.overrides(connection))
    if not thresholds.change(connection, change.scope, change.name, change.risk, change.values, exception):
        return False
    new_book = Rulebook(thresholds.overrides(connection))
    old, new = (vars(_get_rule(connection, book, change)) for book in (old_book, new_book))
    names = [name for name in SETTINGS if old[name] != new[name] or change.values.get(name) is not None]
    differences = ", ".join(f"{name} {old[name]} -> {new[name]}" for name in names) or "no value differs"
    subject = Subject(users.locked_id(connection, change.name) if change.scope == "user" else None)
    scope = f"cohort {change.name}" if change.scope == "cohort" else change.scope
    audit.record(connection, actor, "changed a threshold", [subject], f"{change.risk}, {scope}: {differences}{remark}")
    return True


def apply(
    database: Database, change: Change, actor: Actor, reason: str | None = None, until: datetime | None = None
) -> bool:
    with database.write() as connection:
        dialects.lock_administration(connection)
        if any(value is not None for value in change.values.values()):
            users.require(connection, **change.whom)
        book = Rulebook(thresholds.overrides(connection))
        reason, until = _validate_exception(connection, book, change, reason, until, actor.at)
        remark = f"; until {until:%Y-%m-%d %H:%M} UTC: {reason}" if until else ""
        changed = _store_change(connection, change, actor, (reason, until), remark)
        if not changed:
            users.require(connection, **change.whom)  # checked last, so that an emptied cohort's can be unset
    return changed


def end_exceptions(database: Database, now: datetime) -> None:
    """Unset the lax settings of every override whose `ends_at` has passed."""
    with database.read() as connection:
        if not thresholds.list_expired(connection, now):
            return
    with database.write() as connection:
        dialects.lock_administration(connection)
        book = Rulebook(thresholds.overrides(connection))
        for override in thresholds.list_expired(connection, now):
            change = Change(override.scope, override.name, override.risk, {})
            # The wider scopes may be lax too.
            lax = _list_lax_settings(connection, book, change) + laxer(override.values, BUILT_IN[override.risk])
            change = replace(change, values=dict.fromkeys(lax))
            _store_change(connection, change, Actor("daemon", now), (None, None), "; the exception ended")
