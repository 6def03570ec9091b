"""`monitor alerts`"""

import os
import shutil
import stat
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import IO, Any

import click
from sqlalchemy import Connection

from monitor import clock, formats, settings
from monitor.alerts import casework, export
from monitor.cli import common
from monitor.notify import rota, unscored
from monitor.risk.rules import RISK_DEFINITIONS
from monitor.store import alert_search, duties, post_notices, users
from monitor.store.alert_search import STATES, Alert, Search
from monitor.store.alerts import OUTCOMES
from monitor.store.database import Database

COLUMNS = [name.replace("evidence", "evidence_posts") for name in export.COLUMNS if name != "steps"]
BRIEF = [
    "id",
    "user",
    "risk",
    "priority",
    "acute",
    "score",
    "state",
    "evidence_posts",
    "case_worker",
    "holder",
    "opened_utc",
]
NOTICE_COLUMNS = ["alert", "priority", "notice", "case_worker", "holder", "since", "user", "post_count"]

ALERT_ID = click.IntRange(1, 2**31 - 1)

id_argument = click.argument("alert_id", metavar="ID", type=ALERT_ID)
as_option = click.option("--as", "staff_name", metavar="STAFF", help="The staff member for whom you act.")
note_option = click.option("--note", default="", help="What was done.")
filter_options = common.options(
    click.option("--risk", type=click.Choice(list(RISK_DEFINITIONS), case_sensitive=False), help="Only this risk."),
    *(click.option(name, help="Only alerts with this one.") for name in ("--user", "--cohort", "--case-worker")),
    click.option("--state", "states", type=click.Choice(STATES, case_sensitive=False), multiple=True),
    click.option("--since", type=common.Day(), help="Only alerts opened from this day on."),
    click.option("--until", type=common.Day(), help="Only alerts opened up to this day."),
)


class Outcome(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace(" ", "-").replace("_", "-")


def _search(case_worker: str | None, since: date | None, until: date | None, **rest: Any) -> tuple[Database, Search]:
    chosen, whose = settings.load(), None
    database = common.open_database(chosen)
    with database.read() as connection:  # a misspelt name must not read as "no alerts"
        users.require(connection, user=rest["user"], cohort=rest["cohort"])
        if case_worker is not None:
            whose = rota.known_spellings(connection, case_worker, clock.now())
    return database, Search(
        case_workers=whose, since=common.start_of(since, chosen), before=common.end_of(until, chosen), **rest
    )


def print_list(found: Iterable[Alert], format_name: str) -> None:
    records = (formats.record(alert) | {"evidence_posts": len(alert.evidence)} for alert in found)
    common.listing(records, format_name, COLUMNS, BRIEF)


def _quote(text: str, indent: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    for line in text.split("\n"):
        common.say(textwrap.fill(line, width, initial_indent=indent, subsequent_indent=indent) or indent.rstrip())


def print_evidence(alert: Alert) -> None:
    for post in alert.evidence:
        common.say(f"  {export.heading(post)}")
        _quote(post.text, "  | ")
        if post.passage and post.passage != post.text.strip():
            common.say("  The passage that drove the score:")
            _quote(post.passage, "  > ")
        if post.terms:
            common.say(f"  Lexicon terms: {', '.join(post.terms)}")


def _list_notices(connection: Connection) -> list[dict[str, Any]]:
    """A notice of unscored posts has `user` and `post_count`, and no `alert`."""
    records = [formats.record(duty) for duty in duties.waiting(connection) if duty.notice]
    records += [
        formats.record(notice) | {"notice": f"unscored posts, {notice.reason}", "since": notice.updated_at}
        for notice in post_notices.list_unacknowledged(connection)
    ]
    return [{name: record.get(name) for name in NOTICE_COLUMNS} for record in records]


@click.group()
def alerts() -> None:
    """See, work on and export alerts. An alert asks for a person's review; it is not a diagnosis."""


@alerts.command("list")
@filter_options
@click.option("--notices", is_flag=True, help="List the notices that await acknowledgement instead.")
@common.format_option()
def list_(format_name: str, notices: bool, **filters: Any) -> None:
    """List alerts, by priority and with plans and acts first, without post text."""
    database, search = _search(**filters)
    with database.read() as connection:
        waiting = [row for row in _list_notices(connection) if search.has_case_worker(row["case_worker"])]
        if notices:
            common.listing(waiting, format_name, NOTICE_COLUMNS)
            return
        print_list(alert_search.find(connection, search), format_name)
    if waiting:
        common.note(f"{formats.counted(len(waiting), 'notice')} to acknowledge: see `monitor alerts list --notices`.")


@alerts.command()
@id_argument
@as_option
@common.format_option("table", "jsonl")
def show(alert_id: int, staff_name: str | None, format_name: str) -> None:
    """Show one alert with the posts behind it and its history."""
    database = common.open_database(settings.load())
    alert = casework.view(database, alert_id, common.actor(database, staff_name))
    if format_name == "jsonl":
        sys.stdout.write(formats.json_line(export.record(alert)))
        return
    common.details(
        {
            name: value
            for name, value in export.record(alert).items()
            if name not in ("evidence", "steps") and value is not None
        }
    )
    common.say("\nEvidence, most serious first")
    print_evidence(alert)
    if alert.steps:
        common.say("\nHistory")
        _quote(export.history(alert), "  ")


def _act(alert_id: int, action: str, staff_name: str | None, note: str) -> None:
    database = common.open_database(settings.load())
    casework.act(database, alert_id, action, common.actor(database, staff_name), note)
    result = (
        f"resolved, {action}" if action in OUTCOMES else action + "; it stays open" * (action == casework.UNREACHED)
    )
    common.say(f"Alert {alert_id}: {result}")


@alerts.command()
@click.argument("alert_id", metavar="[ID]", type=ALERT_ID, required=False)
@click.option("--user", help="Instead of ID: acknowledge this user's notices of unscored posts.")
@note_option
@as_option
def ack(alert_id: int | None, user: str | None, note: str, staff_name: str | None) -> None:
    """Acknowledge an alert or a notice, which stops its escalation."""
    if alert_id and user is None:
        _act(alert_id, casework.ACKNOWLEDGED, staff_name, note)
        return
    if alert_id or user is None or note:
        raise click.UsageError("Give either ID or --user. --note needs ID.")
    database = common.open_database(settings.load())
    post_count = unscored.acknowledge_user_notices(database, user, common.actor(database, staff_name))
    common.say(f"{user}: acknowledged {formats.counted(post_count, 'unscored post')}")


@alerts.command()
@id_argument
@click.argument("text")
@as_option
def note(alert_id: int, text: str, staff_name: str | None) -> None:
    """Add a note to an alert's history."""
    _act(alert_id, casework.NOTED, staff_name, text)


@alerts.command()
@id_argument
@click.option(
    "--outcome",
    type=Outcome((*OUTCOMES, casework.UNREACHED)),
    required=True,
    help="could-not-reach is recorded, and keeps the alert open.",
)
@note_option
@as_option
def resolve(alert_id: int, outcome: str, note: str, staff_name: str | None) -> None:
    """Close an alert with its outcome.

    Example: monitor alerts resolve 12 --outcome referred --note "Seen by the duty doctor" --as morgan
    """
    _act(alert_id, outcome, staff_name, note)


@contextmanager
def _opened(output: Path | None) -> Iterator[IO[bytes]]:
    if not output:
        with common.whole_output():
            yield sys.stdout.buffer
        return
    with formats.private_draft(output) as draft, draft.open("wb") as stream:
        yield stream


def _goes_to_a_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


@alerts.command("export")
@filter_options
@common.format_option(*export.FORMATS)
@click.option("--output", type=click.Path(path_type=Path), help="A file that only you can read; else standard output.")
@click.option("--new", is_flag=True, help="Only the alerts that are new or changed for this destination.")
@click.option("--destination", help="A name for it. By default it is the path of --output.")
def export_(format_name: str, output: Path | None, new: bool, destination: str | None, **filters: Any) -> None:
    """Write alerts with the text of their evidence.

    Example: monitor alerts export --format xlsx --case-worker morgan --output alerts.xlsx
    """
    if destination and not new:
        raise click.UsageError("--destination goes with --new.")
    if format_name == "xlsx" and not output and sys.stdout.isatty():
        raise click.UsageError("Give --output for a workbook.")
    database, search = _search(**filters)
    new_to = (destination or (str(output.resolve()) if output else f"standard output {format_name}")) if new else None
    writer = partial(export.write, format_name=format_name, for_excel=bool(output) or _goes_to_a_file())
    count = export.export(database, search, common.actor(), _opened(output), writer, new_to)
    if output:
        common.note(f"Wrote {formats.counted(count, 'alert')} to {output}.")
