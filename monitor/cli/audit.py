"""`monitor audit`"""

from datetime import date

import click

from monitor import formats, settings
from monitor.cli import common
from monitor.store import audit as audit_store
from monitor.store import users


@click.command()
@click.option("--user", help="Only what concerns this user.")
@click.option("--actor", help="Only what this staff member or system account did.")
@click.option("--since", type=common.Day(), help="Only from this day on.")
@common.format_option()
def audit(user: str | None, actor: str | None, since: date | None, format_name: str) -> None:
    """List who enrolled, viewed, exported, changed or erased what."""
    chosen = settings.load()
    with common.open_database(chosen).read() as connection:
        users.require(connection, user=user)
        found = audit_store.entries(
            connection, user=user, actor=actor and formats.printable(actor), since=common.start_of(since, chosen)
        )
        common.listing(map(formats.record, found), format_name, audit_store.Entry.__slots__)
