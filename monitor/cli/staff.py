"""`monitor staff`"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import click

from monitor import clock, formats, settings, staffing
from monitor.cli import common
from monitor.errors import InputError
from monitor.notify import channels
from monitor.sources import dates

member_options = common.options(
    click.argument("name"),
    click.option(
        "--channel",
        "services",
        metavar="URL",
        multiple=True,
        help="An Apprise address, or - to be asked for it.",
    ),
    click.option("--webhook", "webhooks", metavar="URL", multiple=True, help="Gets signed JSON."),
    click.option("--on-call/--no-on-call", default=None, help="Gets unassigned and escalated alerts."),
    click.option("--operator/--no-operator", default=None, help="Hears how the service itself is."),
    click.option("--backup", metavar="STAFF", help="Who is told next, before the on-call contacts."),
    click.option("--away-until", metavar="DATE", help="The last day away, or the date and time of return."),
    click.option("--cover", metavar="STAFF", help="Who stands in while they are away."),
    common.language_option,
)


def _channels(urls: Sequence[str], make: Callable[[str], channels.Channel]) -> list[channels.Channel] | None:
    """An address can hold a password, which on the command line would show in the shell's history."""
    typed = [click.prompt("Address", hide_input=True, err=True) if url == "-" else url for url in urls]
    return [make(url.strip()) for url in dict.fromkeys(typed) if url] if urls else None


def _parse_away_until(text: str, chosen: settings.Settings) -> datetime | None:
    """A date with a time is that instant, in the service's zone unless it has an offset. A date alone is its end."""
    if not re.search(r"\d\s*([:：点时]|[ap]\.?m\b)|\dT\d|\d-\d\d?\s+\d\d?\s*$", text, re.IGNORECASE):
        return common.end_of(common.Day().convert(text, None, None), chosen)
    try:
        return dates.instant(text, chosen.timezone)
    except InputError as error:
        raise click.BadParameter(f"{text!r} {error}.", param_hint="--away-until") from None


def _save(
    name: str, services: Sequence[str], webhooks: Sequence[str], away_until: str | None, *, new: bool, **rest: Any
) -> None:
    chosen = common.logged_settings()
    given = staffing.Details(_channels(services, channels.service), _channels(webhooks, channels.webhook), **rest)
    given = replace(given, away_until=away_until and _parse_away_until(away_until, chosen))
    link = staffing.save(common.open_database(chosen), chosen, name, given, common.actor(), new=new)
    common.say(f"{name}: {'added' if new else 'updated'}")
    for number, webhook in enumerate(given.webhooks or (), 1):
        common.say(f"The signing secret of webhook {number}, shown only now: {webhook.secret}")
    if link:
        common.say(f"Their link to set a password, good once within {staffing.INVITATION_LIFE.days} days: {link}")


@click.group()
def staff() -> None:
    """Case workers, their channels and cover."""


@staff.command()
@member_options
def add(**given: Any) -> None:
    """Add a staff member, under the name that rosters give as case_worker.

    Example: monitor staff add morgan --on-call --channel 'mailtos://USER:PASSWORD@smtp.example.org?to=morgan@example.org'
    """
    _save(new=True, **given)


@staff.command()
@member_options
@click.option("--move-to", metavar="STAFF", help="Give all their people to this member.")
@click.option("--invite", is_flag=True, help="Void their password and sessions, and give a new link.")
def edit(**given: Any) -> None:
    """Change a staff member. Channels and webhooks replace the old ones, and an empty value clears.

    Example: monitor staff edit morgan --away-until 2027-02-14 --cover lin
    """
    _save(new=False, **given)


@staff.command()
@click.argument("name")
@click.option("--move-to", metavar="STAFF", help="Who takes over their people.")
def remove(name: str, move_to: str | None) -> None:
    """Remove a staff member, which ends their sessions."""
    chosen = settings.load()
    staffing.remove(common.open_database(chosen), chosen, name, move_to, common.actor())
    common.say(f"{name}: removed")


@staff.command("list")
@common.format_option()
def list_(format_name: str) -> None:
    """List the staff. On-call contacts are told in this order."""
    chosen = settings.load()
    members, strangers = staffing.listed(common.open_database(chosen), chosen, clock.now())
    common.listing(map(formats.record, members), format_name, staffing.Listed.__slots__)
    if strangers:
        common.note(
            f"Named in rosters but not on the staff, so the on-call contact gets their alerts: {', '.join(strangers)}."
        )


@staff.command()
@click.argument("name")
def test(name: str) -> None:
    """Send a message through each of a member's channels, now."""
    chosen = common.logged_settings()
    results = staffing.send_test(common.open_database(chosen), chosen, name, clock.now)
    for channel, problem in results.items():
        common.say(f"{channel.kind}: {problem or 'sent'}")
    if not all(results.values()):
        common.note("Check that it arrived: some services, such as Teams, accept a message before they post it.")
    if any(results.values()):
        raise click.ClickException(
            "Not every channel took the message. Check its address and password, and the network."
        )
