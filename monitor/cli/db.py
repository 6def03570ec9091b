"""`monitor db`"""

import click

from monitor import clock, settings
from monitor.cli import common
from monitor.store import clock_guard, rekeying
from monitor.store.schema import HEAD


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
def upgrade() -> None:
    """Create the tables, or migrate them to this release."""
    database = common.open_database(settings.load(), upgrade=True)
    common.say(f"{database.name} is at schema {HEAD}.")


@db.command("forget-key")
@click.confirmation_option(prompt="Tokens and channels will be lost, and old files can bring erased data back. Go on?")
def forget_key() -> None:
    """Carry on after the secret key was lost, without all that depended on it."""
    rekeying.forget_key(common.open_database(settings.load()), common.actor())
    common.say("The key is forgotten. Authorise Weibo accounts again, and give the staff their channels again.")
    common.say("Back up the new key, and restart `monitor serve`.")


@db.command("rotate-key")
def rotate_key() -> None:
    """Replace a secret key that may have leaked. Channels, tokens and erasures are kept; the staff are signed out."""
    config = settings.load()
    path = rekeying.rotate_key(common.open_database(config), common.actor())
    common.say(f"The new key is in {path}. Back it up, give it to any other host, and restart `monitor serve`.")
    if config.secret_key:
        common.say("Put it in the setting secret_key, restart every process, and then delete that file.")


@db.command("confirm-clock")
def confirm_clock() -> None:
    """Confirm that the system clock is right after a leap of over 35 days, so that retention and expiry resume."""
    actor = common.actor()
    with common.open_database(settings.load()).write() as connection:
        clock_guard.confirm_clock(connection, actor)
    common.say(f"The time {clock.stamp(actor.at)} is confirmed. Retention and the expiry of consents follow it.")
