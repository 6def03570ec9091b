"""`monitor serve`"""

from urllib.parse import urlsplit

import click

from monitor import clock
from monitor.cli import common

PORT = 8350


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help=f"By default that of a local public_url, or {PORT}.")
def serve(host: str, port: int | None) -> None:
    """Serve the case workers' pages. For anyone but this machine, put a TLS proxy in front."""
    from monitor.web import app

    chosen = common.logged_settings()
    public = urlsplit(chosen.public_url)
    if public.scheme != "https" and host not in ("127.0.0.1", "localhost", "::1"):
        raise click.UsageError(
            "Passwords and posts must not cross a network in the clear. Set public_url to the proxy's https address."
        )
    port = port or (public.port if public.scheme == "http" else None) or PORT
    if public.scheme == "http" and port != public.port:
        common.note(f"Links in notifications start with {chosen.public_url}. Set public_url to match this port.")
    app.serve(
        common.open_database(chosen),
        chosen,
        clock.now,
        host,
        port,
        lambda: common.note(f"Serving on http://{host}:{port}"),
    )
