"""The `monitor` command. Each subcommand parses, calls one function and prints."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from monitor.errors import MonitorError

# name -> module. A module is imported only when its command runs, so that each starts at once.
COMMANDS = {
    "alerts": "alerts",
    "audit": "audit",
    "db": "db",
    "demo": "demo",
    "ingest": "ingest",
    "models": "models",
    "report": "report",
    "run": "run",
    "serve": "serve",
    "staff": "staff",
    "status": "status",
    "thresholds": "thresholds",
    "users": "users",
    "worker": "run",
}
# New objects. At Python's 700, looking for cycles among imported modules and batches of rows slows every command.
COLLECT_AFTER = 20_000


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        gc.set_threshold(COLLECT_AFTER)
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MonitorError as error:
            from monitor.formats import printable

            raise click.ClickException(printable(str(error)).removesuffix(".") + ".") from None


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="monitor")
def main() -> None:
    """Rank consenting people's posts for human review of depression and suicide risk.

    Try `monitor demo`. Data goes to standard output, progress and logs to standard error.
    """
    atexit.register(gc.freeze)  # or a fifth of a short command goes on freeing modules as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
