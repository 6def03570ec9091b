"""What the commands share."""

import getpass
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta
from functools import reduce
from typing import TYPE_CHECKING, TextIO

import click

from monitor import clock, formats, settings
from monitor.errors import InputError
from monitor.settings import Settings
from monitor.words import LANGUAGES

if TYPE_CHECKING:
    from monitor.store.audit import Actor
    from monitor.store.database import Database

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _known_encoding(_context: click.Context, _parameter: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise click.BadParameter("no such text encoding. Try utf-8, gbk, cp1252 or utf-16.") from None
    return name


encoding_option = click.option(
    "--encoding", default="utf-8", callback=_known_encoding, help="Of the input, if not UTF-8: gbk, cp1252, utf-16..."
)


language_option = click.option("--language", type=click.Choice(LANGUAGES, case_sensitive=False))


def options(*decorators: Decorator) -> Decorator:
    """Several options and arguments as one decorator, in the order of their help."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def format_option(*names: str) -> Decorator:
    """The first name is the default."""
    choice = click.Choice(names or ("table", "jsonl", "csv"), case_sensitive=False)
    return click.option("--format", "format_name", type=choice, default=choice.choices[0], show_default=True)


def logged_settings(**overrides: object) -> Settings:
    """The settings, with logging set up, for the commands that log."""
    from monitor import logs

    given = {settings.PREFIX + name.upper(): str(value) for name, value in overrides.items() if value is not None}
    chosen = settings.load(os.environ | given)
    logs.configure(chosen.log_level)
    return chosen


def open_database(chosen: Settings, *, upgrade: bool = False) -> Database:
    """Open until the command ends."""
    from monitor.store.database import Database

    return click.get_current_context().with_resource(closing(Database(chosen, upgrade=upgrade)))


def actor(database: Database | None = None, staff_name: str | None = None) -> Actor:
    """The system account that runs the command, or the staff member on whose behalf it says it acts."""
    from monitor.store.audit import Actor

    if database and staff_name is not None:
        from monitor.notify import rota

        with database.read() as connection:
            return Actor(rota.load(connection, clock.now()).require(staff_name).name, clock.now())
    try:
        return Actor(f"system:{getpass.getuser()}", clock.now())
    except KeyError, OSError:  # a container's user may have no name
        return Actor(f"system:{os.getuid()}", clock.now())


class Day(click.ParamType[date, str]):
    name = "date"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        from monitor.sources import dates

        try:
            if not 1990 <= (day := dates.day(value)).year < 3000:
                raise InputError("is not in a plausible year")
        except InputError as error:
            self.fail(f"{value!r} {error}.", param, ctx)
        return day


def start_of(day: date | None, chosen: Settings) -> datetime | None:
    return clock.local(day, chosen.timezone) if day else None


def end_of(day: date | None, chosen: Settings) -> datetime | None:
    return start_of(day + timedelta(days=1), chosen) if day else None


@contextmanager
def whole_output() -> Iterator[TextIO]:
    """For data that counts as handed over only once it is all out."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try to flush it again
        raise InputError(f"Cannot write the output: {error.strerror}. Check where it goes.") from None


def say(message: str = "") -> None:
    click.echo(formats.printable(message))


def note(message: str) -> None:
    click.echo(formats.printable(message), err=True)


def listing(
    records: Iterable[formats.Record], format_name: str, columns: Sequence[str], brief: Sequence[str] = ()
) -> None:
    """A table shows only the `brief` columns, if they are given."""
    if format_name == "jsonl":
        sys.stdout.writelines(formats.json_line({name: values[name] for name in columns}) for values in records)
    elif format_name == "csv":
        formats.write_csv(sys.stdout, records, columns)
    else:
        formats.write_table(sys.stdout, records, brief or columns)


def details(values: formats.Record) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        say(f"{name:{width}}  {formats.shown(value)}")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Yields a function of (done, total). The bar is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
