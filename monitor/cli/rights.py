"""The commands of `monitor users` that carry out a participant's wishes."""

import sys

import click

from monitor import clock, formats, settings
from monitor.cli import common
from monitor.consent import Halt
from monitor.errors import InputError
from monitor.store import users

_halt_options = common.options(
    click.argument("user"),
    click.option(
        "--since",
        metavar="TIME",
        help="When it really took effect, as YYYY-MM-DD or YYYY-MM-DD HH:MM in the service's zone; by default now.",
    ),
)


def _set_state(user: str, state: Halt | None, since: str | None) -> None:
    from monitor.rights import halting
    from monitor.sources import dates

    config = settings.load()
    try:
        since_at = None if since is None else dates.instant(since, config.timezone)
    except InputError as error:
        raise click.BadParameter(f"{since!r} {error}.", param_hint="--since") from None
    summary = halting.set_state(common.open_database(config), config, user, state, common.actor(), since_at)
    common.say(f"{user}: {summary}")


@click.command()
@_halt_options
def pause(user: str, since: str | None) -> None:
    """Stop collecting and scoring. Posts written during the pause are never stored."""
    _set_state(user, "paused", since)


@click.command()
@_halt_options
def resume(user: str, since: str | None) -> None:
    """End a pause."""
    _set_state(user, None, since)


@click.command()
@_halt_options
def withdraw(user: str, since: str | None) -> None:
    """End consent. What is stored stays until it is erased or expires, but staff no longer see post text."""
    _set_state(user, "withdrawn", since)


@click.command()
@click.argument("user")
def export(user: str) -> None:
    """Print all that is held on a user, as one JSON object."""
    from monitor.rights import access

    sys.stdout.write(formats.json_line(access.everything(common.open_database(settings.load()), user, common.actor())))


@click.command()
@click.argument("user")
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase(user: str, yes: bool) -> None:
    """Erase a user from the database, the kept reports and the inbox. It cannot be undone."""
    from monitor.rights import erasure

    chosen = common.logged_settings()
    database = common.open_database(chosen)
    with database.read() as connection:
        users.require(connection, user=user)
    if not yes:
        click.confirm(f"Erase all that is held on {formats.printable(user)}?", abort=True, err=True)
    for path in erasure.erase(database, chosen, clock.now, user, common.actor()):
        common.note(f"Deleted {path}, which named them. What could be read of others' posts is stored.")
    common.say(f"{user}: erased. Exports, backups and your own copies of their files are yours to clear.")


COMMANDS = (pause, resume, withdraw, export, erase)
