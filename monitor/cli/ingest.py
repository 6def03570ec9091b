"""`monitor ingest`"""

import textwrap
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from monitor import clock
from monitor.cli import common
from monitor.ingest import Intake, Tally, ingest_files
from monitor.settings import CREDENTIALS, Settings
from monitor.sources import column_names, files
from monitor.sources.layout import format_options
from monitor.sources.post import Reason
from monitor.store.database import Database

INCOMPLETE = "The import is incomplete. Everything that could be read is stored."
PREVIEW_CHARACTERS = 300


def describe(tally: Tally, say: Callable[[str], None]) -> None:
    stored, erased = tally.stored, f", {tally.erased:,} erased" * bool(tally.erased)
    say(
        f"{stored['new']:,} new, {stored['updated']:,} updated, {stored['known']:,} already known, "
        f"{tally.total('skipped'):,} skipped, {tally.total('refused'):,} refused{erased}"
    )
    for reason in Reason:
        if count := tally.dropped[reason]:
            say(f"  {reason.outcome}, {reason.label}: {count:,}. {reason.remedy}".rstrip())
            for example in tally.examples[reason]:
                common.note(f"    {example}.")


def describe_columns(tally: Tally, say: Callable[[str], None]) -> None:
    """Print each distinct mapping once, then every text column that was not read."""
    origins_by_mapping = defaultdict(list)
    for origin, column_report in tally.column_reports.items():
        origins_by_mapping[column_report.columns].append(origin)
    for mapping, (origin, *others) in origins_by_mapping.items():
        subject = f"{origin} and {len(others):,} more" if others else origin
        say(f"Columns of {subject}: {' '.join(f'{field}={header}' for field, header in mapping)}")
    for origin, column_report in tally.column_reports.items():
        for header in column_report.unread:
            options = f"{format_options('text', [header])} or {format_options('title', [header])}"
            say(f"Warning: {origin}: the column {header} looks like text and was not read. To read it, give {options}.")


def _describe_preview(tally: Tally) -> None:
    common.say("First posts:" if tally.samples else "No post would be stored.")
    for user, post in tally.samples:
        text = post.text if len(post.text) <= PREVIEW_CHARACTERS else f"{post.text[:PREVIEW_CHARACTERS]}…"
        common.say(f"  {user}  {post.platform}  {post.post_id or '-'}  {post.created_at:%Y-%m-%dT%H:%M:%SZ}")
        common.say(textwrap.indent(text or "(no text)", "    "))
    if tally.by_user:
        common.say("Posts by person:")
    for user, post_count in sorted(tally.by_user.items()):
        common.say(f"  {user}: {post_count:,}")


def _format_row_count(tally: Tally) -> str:
    file_count = sum(count for reason, count in tally.dropped.items() if not reason.counts_rows)
    suffix = f". The counts also include {file_count:,} skipped or refused files." if file_count else ""
    return f"Rows read: {tally.row_count:,}{suffix}"


def report(tally: Tally) -> None:
    describe(tally, common.say)
    if tally.column_reports:
        common.note(_format_row_count(tally))
        describe_columns(tally, common.note)
    if tally.total("refused"):
        raise click.ClickException(INCOMPLETE)


def report_dry_run(tally: Tally) -> None:
    describe_columns(tally, common.say)
    _describe_preview(tally)
    common.say(_format_row_count(tally))
    describe(tally, common.say)
    common.say("Dry run: nothing was stored.")
    if tally.total("refused"):
        raise click.ClickException("The import would be incomplete.")


def _collect(database: Database, chosen: Settings, user: str | None) -> Tally:
    from monitor.collect.collector import collectors

    tally = Tally()
    for platform, names in CREDENTIALS.items():
        if not chosen.collects(platform):
            common.note(f"{platform.capitalize()} is skipped: it needs the settings {', '.join(names)}.")
    for collector in collectors(database, chosen, clock.now, threading.Event()):
        tally.add(collector.round(None, user))
    return tally


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--user", help="Whose posts these are, for files that name no author; or whom alone to collect.")
@click.option(
    "--column",
    "column_options",
    multiple=True,
    metavar="FIELD=HEADER",
    help=f"Read FIELD from the column HEADER, or with no HEADER from none. Fields: {', '.join(column_names.FIELDS)}.",
)
@click.option("--dry-run", is_flag=True, help="Show the columns, the first posts and the counts, and store nothing.")
@common.encoding_option
def ingest(
    paths: tuple[Path, ...], user: str | None, column_options: tuple[str, ...], dry_run: bool, encoding: str
) -> None:
    """Store enrolled people's posts from files or directories, or with no path from the platforms' APIs.

    It reads CSV, XLSX and JSON, plain, compressed or in a ZIP archive: Reddit's export and dumps, the files of Weibo
    crawlers, and any table of authors, times and texts. Repeating it changes nothing.

    Example: monitor ingest export_some_name.zip --user p-017 --dry-run
    """
    if not paths and (dry_run or column_options):
        raise click.UsageError("--dry-run and --column apply only to files. Give a path.")
    overrides = column_names.parse_overrides(column_options)
    settings, sizes = common.logged_settings(), files.find(paths) if paths else {}
    intake = Intake(common.open_database(settings), clock.now, dry_run=dry_run)
    reading = replace(intake.directory.reading(user, encoding, settings.timezone), columns=overrides)
    if not paths:
        report(_collect(intake.database, settings, user))
        return
    total_size = sum(sizes.values())
    with common.progress_bar("Reading") as advance:
        tally = ingest_files(intake, sizes, reading, lambda done: advance(done, total_size))
    (report_dry_run if dry_run else report)(tally)
