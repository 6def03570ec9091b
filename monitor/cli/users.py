"""`monitor users`"""

import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from monitor import clock, formats, settings
from monitor.cli import common, rights
from monitor.coverage import coverage, of_account
from monitor.settings import Settings
from monitor.sources.post import PLATFORMS
from monitor.store import audit, overview, post_notices
from monitor.store import users as user_store

_HIDDEN = ("id", "user", "often_unsupported", "accounts")
COLUMNS = ["user", "coverage", "coverage_detail", "seen_until_utc", "interval_minutes", *PLATFORMS]
COLUMNS += [field.name for field in fields(overview.Overview) if field.name not in _HIDDEN]
BRIEF = ["user", "cohort", "coverage", "seen_until_utc", "suicide", "self_harm", "depression"]
BRIEF += ["posts_scored", "open_alerts"]
OPTIONS = {
    "--reddit": "The account's name or profile link.",
    "--weibo": "The account's uid or profile link.",
    "--consent-date": "The day that the person consented, as YYYY-MM-DD.",
    "--consent-ref": "Where the consent is on file.",
    "--consent-from": "The earliest day whose posts it covers; by default the consent date.",
    "--consent-until": "The last day of monitoring.",
    "--timezone": "The IANA zone of those days, such as Asia/Shanghai; by default the service's.",
    "--cohort": "A group, for thresholds and filters.",
    "--case-worker": "Who looks after the person.",
}


def _detail_options(*required: str) -> common.Decorator:
    details = (click.option(name, help=text, required=name in required) for name, text in OPTIONS.items())
    return common.options(click.argument("user"), *details)


def _parsed(typed: dict[str, str | None]) -> dict[str, Any]:
    """An option that is left out changes nothing, and an empty one clears its field."""
    from monitor.sources import roster

    given = {name: value for name, value in typed.items() if value is not None}
    details = dict.fromkeys(given) | roster.parse(given)
    if not details["user"]:
        raise click.UsageError("USER must not be empty.")
    return details


def _record(user: overview.Overview, chosen: Settings) -> dict[str, Any]:
    seen = coverage(user, chosen, clock.now())
    values = formats.record(user) | {"coverage": seen.state, "seen_until_utc": seen.seen_until}
    intervals = [account.interval_minutes for account in user.accounts if account.interval_minutes is not None]
    values |= {"coverage_detail": seen.why, "interval_minutes": max(intervals, default=None)}
    values |= dict.fromkeys(PLATFORMS) | {account.platform: account.handle for account in user.accounts}
    return {name: values[name] for name in COLUMNS}


@click.group()
def users() -> None:
    """Enrol people who consented, and see how they stand."""


for command in rights.COMMANDS:
    users.add_command(command)


@users.command()
@_detail_options("--consent-date", "--consent-ref")
def add(**typed: str | None) -> None:
    """Enrol one person.

    Example: monitor users add p-017 --reddit u/some_name --consent-date 2027-01-02 --consent-ref form-17
    """
    from monitor import enrolment

    chosen, details = settings.load(), _parsed(typed)
    common.say(
        f"{details['user']}: {enrolment.add(common.open_database(chosen), details, chosen.timezone, common.actor())}"
    )


@users.command()
@_detail_options()
def edit(**typed: str | None) -> None:
    """Change a user's details. An empty value clears one. A later --consent-date records a new consent.

    Example: monitor users edit p-017 --consent-from 2026-12-01 --cohort ""
    """
    from monitor import enrolment

    chosen, details = settings.load(), _parsed(typed)
    common.say(
        f"{details['user']}: {enrolment.edit(common.open_database(chosen), details, chosen.timezone, common.actor())}"
    )


@users.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@common.encoding_option
@click.option(
    "--column",
    "column_options",
    multiple=True,
    metavar="FIELD=HEADER",
    help="Read FIELD from the column HEADER, or with FIELD= from none. May be repeated.",
)
def import_(file: Path, encoding: str, column_options: tuple[str, ...]) -> None:
    """Enrol or update everyone in a roster: a CSV or XLSX sheet, or a Qualtrics or REDCap export.

    Fields: user, consent_date, consent_ref, and reddit or weibo; optionally consent (yes or no), consent_from,
    consent_until, timezone, cohort and case_worker.

    Example: monitor users import survey.csv --column user=Q1 --column consent_ref=ResponseId
    """
    from monitor import roster_import
    from monitor.sources import roster, roster_columns, tables

    config = settings.load()
    overrides = tables.parse_column_options(column_options, roster_columns.HEADINGS)
    rows = roster.read(file, encoding, overrides, lambda message: common.note(f"{file}, {message}"))
    report = roster_import.import_roster(common.open_database(config), rows, config.timezone, common.actor())
    for message in report.messages:
        common.note(f"{file}, {message}")
    outcomes = ["enrolled", "updated", "unchanged", "refused"]
    outcomes += [outcome for outcome in ("declined", "skipped") if report.counts[outcome]]
    common.say(", ".join(f"{report.counts[outcome]:,} {outcome}" for outcome in outcomes))
    if report.counts["refused"]:
        sys.exit(1)


@users.command("export-template")
@click.option("--output", type=click.Path(path_type=Path), help="A new .csv or .xlsx file; by default CSV is printed.")
def export_template(output: Path | None) -> None:
    """Write an empty roster to fill in.

    Example: monitor users export-template --output roster.xlsx
    """
    from monitor.sources import roster_template

    if output:
        roster_template.write_template(output)
        common.note(f"Wrote {output}. Fill in a row for each person, then run `monitor users import`.")
    else:
        common.say(roster_template.CSV_HEADER)


@users.command("list")
@click.option("--cohort", help="Only this cohort.")
@common.format_option()
def list_(cohort: str | None, format_name: str) -> None:
    """List users with their coverage and current assessments. A missing score means unknown, not low."""
    chosen = settings.load()
    with common.open_database(chosen).read() as connection:
        user_store.require(connection, cohort=cohort)
        found = overview.overviews(connection, clock.now(), cohort=cohort)
        from_apis = ["interval_minutes", "coverage_detail"] * any(map(chosen.collects, PLATFORMS))
        common.listing((_record(user, chosen) for user in found), format_name, COLUMNS, BRIEF + from_apis)


@users.command()
@click.argument("user")
@common.format_option("table", "jsonl")
def show(user: str, format_name: str) -> None:
    """Show one user's consent, coverage and assessments, and any posts that could not be scored."""
    chosen, now = settings.load(), clock.now()
    with common.open_database(chosen).write() as connection:
        user_id = user_store.locked_id(connection, user)
        audit.record(connection, common.actor(), "viewed", [audit.Subject(user_id)])
        (found,) = overview.overviews(connection, now, user=user)
        summary = _record(found, chosen) | {"timezone": user_store.enrolment(connection, user).timezone}
        summary["posts_unread"] = sum(post_notices.count_posts(connection, user_id).values())
        periods = user_store.list_periods(connection, user_id)
        parts = [formats.record(part) for part in overview.parts(connection, user, now)]
        is_halted = found.consent in ("paused", "withdrawn")
        unscored = [] if is_halted else overview.quarantined_posts(connection, user, now)
    accounts = [formats.record(one) | {"coverage": of_account(one, chosen, now).state} for one in found.accounts]
    sections = {"accounts": accounts, "periods": periods, "assessments": parts, "quarantined": unscored}
    if format_name == "jsonl":
        sys.stdout.write(formats.json_line(summary | sections))
        return
    common.details(summary)
    for account in sections.pop("accounts"):
        common.say(f"\n{account.pop('platform').capitalize()} account")
        common.details({name: value for name, value in account.items() if value is not None})
    for title, rows in sections.items():
        if rows:
            common.say(f"\n{title.capitalize()}")
            formats.write_table(sys.stdout, rows, list(rows[0]))


@users.command()
@click.argument("user", required=False)
@click.option("--code", help="The code from Weibo, or the whole address that it sent the person to.")
@common.format_option()
def authorize(user: str | None, code: str | None, format_name: str) -> None:
    """Give a participant's link to authorise the Weibo app, or take the code that it led to.

    With no USER, it lists the links of everyone whose token is missing or expires within a week.

    Example: monitor users authorize p-018 --code 4f2a...
    """
    from monitor.collect import authorise

    chosen = settings.load()
    database = common.open_database(chosen)
    if code is None:
        links = authorise.invitations(database, chosen, user, clock.now())
        common.listing(map(formats.record, links), format_name, authorise.Invitation.__slots__)
    elif user is None:
        raise click.UsageError("Name the USER whose code this is.")
    else:
        until = authorise.accept(database, chosen, user, code, clock.now())
        common.say(f"{user}: authorised until {until:%Y-%m-%d %H:%M} UTC")
