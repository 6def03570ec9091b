"""`monitor demo`"""

import shlex
import tempfile
from pathlib import Path

import click

from monitor import clock, detection, logs, roster_import, staffing
from monitor.cli import common
from monitor.cli.alerts import print_evidence, print_list
from monitor.cli.ingest import report
from monitor.cli.run import run_once
from monitor.cli.serve import PORT
from monitor.daemon import Daemon
from monitor.demo.cohort import CASE_WORKERS, PROCEDURE, write_cohort
from monitor.ingest import Intake, ingest_files
from monitor.reports.report import Edition, keep
from monitor.settings import Settings
from monitor.sources import files, roster
from monitor.store import alert_search


@click.command()
@click.option("--serve", is_flag=True, help="Then open the cohort in the case workers' pages.")
@click.option("--port", type=click.IntRange(1, 65535), default=PORT, show_default=True, help="For --serve.")
def demo(serve: bool, port: int) -> None:
    """Run an invented cohort through the real pipeline and models, in a new temporary home."""
    home = Path(tempfile.mkdtemp(prefix="monitor-demo-"))  # never the operator's database or broker
    chosen = Settings(home=home, public_url=f"http://127.0.0.1:{port}", reports_only=True, crisis_procedure=PROCEDURE)
    logs.configure("warning")
    people, posts = write_cohort(home, clock.now())
    database = common.open_database(chosen)
    enrolled = roster_import.import_roster(database, roster.read(people, "utf-8"), chosen.timezone, common.actor())
    links = {
        name: staffing.save(database, chosen, name, staffing.Details(language=language), common.actor(), new=True)
        for name, language in CASE_WORKERS.items()
    }
    common.say(f"Enrolled {enrolled.counts['enrolled']} invented people. Reading their posts:")
    intake = Intake(database, clock.now)
    report(ingest_files(intake, files.find([posts]), intake.directory.reading(None)))
    run_once(daemon := Daemon(database, chosen, clock.now))
    daemon.keep_house()
    with database.read() as connection:
        found = list(alert_search.find(connection))
        if reduction := detection.describe_reduction(connection, clock.now()):
            common.note(reduction)
    for alert in found:
        common.say(f"\nAlert {alert.id}: {alert.user}, {alert.risk}, {alert.priority} review")
        print_evidence(alert)
    common.say()
    print_list(found, "table")
    written = keep(database, chosen, Edition(clock.now().date(), "en"), None, clock.now())
    common.say(f"\nTo look around: MONITOR_HOME={shlex.quote(str(home))} monitor users list\nThe report: {written}")
    if serve:
        from monitor.web import app

        invitations = "\n".join(f"To be {name}, set a password at {link}" for name, link in links.items())
        app.serve(
            database, chosen, clock.now, "127.0.0.1", port, lambda: common.say(f"\n{invitations}\nCtrl-C ends it.")
        )
