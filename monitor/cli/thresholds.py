"""`monitor thresholds`"""

import math
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any

import click

from monitor import clock, formats, settings, tuning
from monitor.alerts.preview import preview_change
from monitor.cli import common
from monitor.risk.rules import RISK_DEFINITIONS, SETTINGS, Priority, Risk, Scope

PROBABILITY = click.FloatRange(0, 1, min_open=True)
risk_argument = click.argument("risk", type=click.Choice(list(RISK_DEFINITIONS), case_sensitive=False))
scope_options = common.options(
    click.option("--cohort", help="For this cohort."), click.option("--user", help="For this user.")
)
setting_options = common.options(
    risk_argument,
    click.argument("value", metavar="[THRESHOLD]", type=PROBABILITY, required=False),
    scope_options,
    click.option(
        "--threshold",
        type=PROBABILITY,
        help="The score at which an alert opens, or ungraded suicide is urgent.",
    ),
    click.option("--same-day-threshold", type=PROBABILITY, help="The suicide score at which a post is same-day."),
    click.option("--urgent-threshold", type=PROBABILITY, help="The suicide score at which a graded post is urgent."),
    click.option(
        "--acute-threshold", type=PROBABILITY, help="The score for a plan or an act at which a post is urgent."
    ),
    click.option("--grading/--no-grading", default=None, help="Without grading, suicide is urgent from --threshold."),
    click.option("--all-urgent/--no-all-urgent", default=None, help="Make same-day suicide alerts urgent too."),
    click.option("--fusion", type=click.Choice(["sum", "max"], case_sensitive=False)),
    click.option("--beta", type=click.FloatRange(0, 1), help="The top posts' weight in sum fusion."),
    click.option("--top-k", type=click.IntRange(1, 1000), help="How many posts are top posts."),
    click.option(
        "--ranking",
        type=click.Choice(["probability", "lexicon"], case_sensitive=False),
        help="What picks them.",
    ),
    click.option("--window-days", type=click.IntRange(1, 3650), help="How far back posts count."),
    click.option("--min-posts", type=click.IntRange(1, 1000), help="The fewest scored posts for an alert."),
)


def _scope(cohort: str | None, user: str | None) -> tuple[Scope, str]:
    if cohort is not None and user is not None:
        raise click.UsageError("Give --cohort or --user, not both.")
    return ("user", user) if user is not None else ("cohort", cohort) if cohort is not None else ("default", "")


def _apply(change: tuning.Change, reason: str | None = None, until: date | None = None) -> None:
    chosen = settings.load()
    changed = tuning.apply(common.open_database(chosen), change, common.actor(), reason, common.end_of(until, chosen))
    common.say("Changed. Those affected are reassessed at the next run." if changed else "Nothing changed.")


def _proposed(risk: Risk, value: float | None, cohort: str | None, user: str | None, **given: Any) -> tuning.Change:
    values = {name: setting for name, setting in given.items() if setting is not None}
    if value is not None and values.setdefault("threshold", value) is not value:
        raise click.UsageError("Give the threshold once.")
    if not values or any(math.isnan(setting) for setting in values.values() if isinstance(setting, float)):
        raise click.UsageError("Give a threshold from 0 to 1, or another setting.")
    return tuning.Change(*_scope(cohort, user), risk, values)


def _format_rates(rates: Mapping[Priority, float]) -> str:
    return ", ".join(f"{rate:g} {priority}" for priority, rate in rates.items())


@click.group()
def thresholds() -> None:
    """Thresholds and fusion settings: the default's, then the cohort's, then the user's."""


@thresholds.command("list")
@scope_options
@common.format_option()
def list_(cohort: str | None, user: str | None, format_name: str) -> None:
    """List the settings in force: at every scope that has any, or for one cohort or user."""
    scope, name = _scope(cohort, user)
    records = [
        {"scope": own.scope, "name": own.name or None, "risk": own.risk, **formats.record(rule)}
        | {"set_here": " ".join(own.values) or None, "until_utc": own.ends_at, "reason": own.reason}
        for own, rule in tuning.in_force(common.open_database(settings.load()), scope, name)
    ]
    common.listing(records, format_name, list(records[0]))


@thresholds.command("set")
@setting_options
@click.option("--reason", help="Why suicide or self-harm alerts should be harder to raise.")
@click.option("--until", type=common.Day(), help="The last day of that exception.")
def set_(reason: str | None, until: date | None, **given: Any) -> None:
    """Set a threshold or a fusion setting.

    Example: monitor thresholds set depression 0.3 --cohort students --window-days 14
    """
    _apply(_proposed(**given), reason and formats.printable(reason).strip(), until)


@thresholds.command()
@setting_options
@click.option("--days", type=click.IntRange(1, 3650), default=90, show_default=True, help="How far back to replay.")
@common.format_option("table", "jsonl")
def preview(days: int, format_name: str, **given: Any) -> None:
    """Replay the stored scores under a setting, as `set` would make it, and change nothing.

    Example: monitor thresholds preview suicide 0.7 --cohort students
    """
    found = preview_change(common.open_database(settings.load()), _proposed(**given), days, clock.now())
    if format_name == "jsonl":
        sys.stdout.write(formats.json_line(formats.record(found)))
        return
    common.say(f"Replayed {formats.counted(found.days, 'day')} of {formats.counted(found.users, 'user')}.")
    common.details(
        {
            "Alerts a week now": f"{found.alerts_a_week_now:g} ({found.alerts_now:,} in all)",
            "By priority now": _format_rates(found.priorities_a_week_now),
            "Alerts a week as proposed": f"{found.alerts_a_week_proposed:g} ({found.alerts_proposed:,} in all)",
            "By priority as proposed": _format_rates(found.priorities_a_week_proposed),
            "People added": ", ".join(found.added) or "none",
            "People dropped": ", ".join(found.dropped) or "none",
            "Alerts resolved as real": found.real_alerts,
            "Of those, missed": ", ".join(f"alert {number}" for number in found.real_alerts_missed) or "none",
        }
    )


@thresholds.command()
@risk_argument
@click.argument("names", metavar="[SETTING]...", nargs=-1, type=click.Choice([s.replace("_", "-") for s in SETTINGS]))
@scope_options
def unset(risk: Risk, names: tuple[str, ...], cohort: str | None, user: str | None) -> None:
    """Remove the named settings, or all, so that the wider scope's apply again.

    Example: monitor thresholds unset depression window-days --cohort students
    """
    _apply(tuning.create_unset_change(*_scope(cohort, user), risk, [name.replace("-", "_") for name in names]))
