"""`monitor report`"""

import sys
from datetime import date
from pathlib import Path

import click

from monitor import clock, formats, settings
from monitor.cli import common
from monitor.notify import rota
from monitor.reports import report as reports


@click.command()
@click.option("--date", "day", type=common.Day(), help="An earlier night; by default, now.")
@click.option("--case-worker", help="Only this case worker's people.")
@common.language_option
@click.option("--output", type=click.Path(path_type=Path), help="A file that only you can read; else standard output.")
def report(day: date | None, case_worker: str | None, language: str | None, output: Path | None) -> None:
    """Write the report as one HTML file.

    Example: monitor report --case-worker lin --language zh --output report.html
    """
    if not output and sys.stdout.isatty():
        raise click.UsageError(f"Give --output. The daemon's reports are in {settings.load().home / 'reports'}.")
    chosen, now = settings.load(), clock.now()
    database, day = common.open_database(chosen), day or now.astimezone(chosen.timezone).date()
    with database.read() as connection:
        member = rota.load(connection, now).named(case_worker)
        if case_worker is not None:
            rota.known_spellings(connection, case_worker, now)
    edition = reports.Edition(day, language or (member.language if member else chosen.language), case_worker)
    opened = formats.private_file(output) if output else common.whole_output()
    reports.hand_over(database, chosen, edition, common.actor(), opened)
