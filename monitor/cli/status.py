"""`monitor status`"""

import sys

import click

from monitor import clock, formats, settings
from monitor.cli import common
from monitor.errors import StoreError
from monitor.operation import health


@click.command()
@common.format_option()
def status(format_name: str) -> None:
    """Check the whole service, and say what to do about each problem. It exits 1 if there is one."""
    chosen = settings.load()
    try:
        checks = health.checks(common.open_database(chosen), chosen, clock.now())
    except StoreError as error:
        checks = [health.failed("database", error)]
    if format_name != "table":
        common.listing(map(formats.record, checks), format_name, health.Check.__slots__)
    for check in checks if format_name == "table" else ():
        common.say(f"{'ok' if check.ok else 'PROBLEM':8}{check.check:12}{check.detail}")
        if check.remedy:
            common.say(f"{'':20}{check.remedy}")
    sys.exit(not all(check.ok for check in checks))
