"""`monitor run` and `monitor worker`"""

import signal
import sys

import click

from monitor import clock, detection, formats, logs
from monitor.cli import common
from monitor.cli.alerts import print_list
from monitor.cli.ingest import INCOMPLETE, describe
from monitor.daemon import Daemon
from monitor.store import alert_search, queue


def run_once(daemon: Daemon) -> queue.Backlog:
    with common.progress_bar("Scoring") as advance:
        return daemon.once(advance)


@click.command()
@click.option(
    "--once", is_flag=True, help="Collect, score everything pending, assess, deliver, print the new alerts and exit."
)
@click.option("--retry-quarantined", is_flag=True, help="First give the posts in quarantine another try.")
@common.format_option()
def run(once: bool, retry_quarantined: bool, format_name: str) -> None:
    """Collect and score new posts, assess users, deliver alerts and write the reports, until stopped.

    With MONITOR_BROKER_URL set, `monitor worker` processes do the scoring.
    """
    chosen = common.logged_settings()
    database = common.open_database(chosen)
    daemon = Daemon(database, chosen, clock.now)
    with database.write() as connection:
        before = alert_search.last_id(connection)
        if retry_quarantined:
            queue.retry_quarantined(connection, clock.now())
    if not once:
        daemon.forever()
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which gives the batch in hand back
    collected, backlog = daemon.collect_once(), queue.Backlog(0, 0, 0)
    if collected.stored or collected.dropped:
        describe(collected, common.note)

    def score_pending() -> None:
        nonlocal backlog
        backlog = run_once(daemon)

    daemon.runner.run_job("scoring", score_pending)
    failing = daemon.wrap_up()
    with database.read() as connection:
        if alert_search.last_id(connection) > before:
            print_list(alert_search.find(connection, alert_search.Search(after_id=before)), format_name)
        else:
            common.note("No new alerts.")
        if reduction := detection.describe_reduction(connection, clock.now()):
            common.note(reduction)
    if errors := daemon.runner.errors:
        causes = (f"The job {name} failed: {logs.describe_error(error).rstrip('.')}." for name, error in errors.items())
        raise click.ClickException(" ".join(causes))
    if failing:
        raise click.ClickException(
            f"Messages to {', '.join(failing)} failed, and will be tried again. See `monitor staff test`."
        )
    if backlog.quarantined:
        raise click.ClickException(
            f"{formats.counted(backlog.quarantined, 'post')} in quarantine could not be scored. Find whose with "
            "`monitor users list --format csv`, read them with `monitor users show`, and use --retry-quarantined."
        )
    if collected.total("refused"):
        raise click.ClickException(INCOMPLETE)


@click.command()
@click.option("--device", help="auto, cpu, cuda or cuda:N; overrides the setting.")
@click.option("--threads", type=click.IntRange(1), help="Processor threads; overrides the setting.")
def worker(**overrides: object) -> None:
    """Run a Celery scoring worker. Start one per GPU, or one per few processor cores."""
    from workers.tasks import serve

    chosen = common.logged_settings(**overrides)
    sys.exit(serve(common.open_database(chosen), chosen))
