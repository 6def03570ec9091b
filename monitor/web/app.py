"""The Flask application with its guards, and the server that runs it."""

import signal
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import structlog
from flask import Flask, Response
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import LoginManager
from flask_wtf.csrf import CSRFError, CSRFProtect
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from monitor.clock import Clock
from monitor.errors import InputError, MonitorError
from monitor.reports import templating
from monitor.settings import Settings
from monitor.store.database import Database
from monitor.web.cases import cases
from monitor.web.entrance import SESSION_LIFE, entrance, limit_attempts, load_visitor
from monitor.web.site import TEMPLATES, Site, page

MAX_REQUEST_BYTES = 256 * 1024
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
REFUSALS = {
    404: "There is no such page, or it is not yours to see.",
    410: "This link is unknown, used or too old. Ask for a new one.",
    413: "That is too much to send at once.",
    429: "Too many attempts. Wait a quarter of an hour.",
}

log = structlog.get_logger()


def _refused(error: HTTPException) -> tuple[str, int]:
    stale = "The form is out of date. Go back, reload the page and try again."
    problem = stale if isinstance(error, CSRFError) else REFUSALS.get(error.code or 0, "That request cannot be used.")
    return page("base.html", problem=problem), error.code or 400


def _failed(error: Exception, settings: Settings) -> tuple[str, int]:
    """Neither this page nor the log may quote the error, and the page must not need the database."""
    log.error("page_failed", **{"cause": str(error)} if isinstance(error, MonitorError) else {"exc_info": error})
    return templating.environment(settings.language, settings.timezone, TEMPLATES).get_template(
        "failed.html"
    ).render(), 503


def create_app(database: Database, settings: Settings, clock: Clock) -> Flask:
    app, secure = Flask(__name__, static_folder=None), settings.public_url.startswith("https:")
    with database.write() as connection:
        app.secret_key = database.vault.key(connection).derive("sessions")
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        PERMANENT_SESSION_LIFETIME=SESSION_LIFE,
        SESSION_COOKIE_NAME="__Host-monitor" if secure else "monitor",
        SESSION_COOKIE_SECURE=secure,
        SESSION_COOKIE_SAMESITE="Lax",  # a notification's link has to arrive signed in
        WTF_CSRF_TIME_LIMIT=None,  # as long as the session: a call to the person can take hours
    )
    app.extensions["monitor"] = Site(database, settings, clock)
    app.register_blueprint(entrance)
    app.register_blueprint(cases)
    CSRFProtect(app)
    limit_attempts(Limiter(get_remote_address, app=app, storage_uri="memory://"), app.view_functions)
    logins = LoginManager(app)
    logins.login_view, logins.login_message = "entrance.sign_in", None
    logins.user_loader(load_visitor)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(Exception, lambda error: _failed(error, settings))

    @app.after_request
    def guard(response: Response) -> Response:
        for name, value in (HEADERS | ({"Strict-Transport-Security": "max-age=31536000"} if secure else {})).items():
            response.headers.setdefault(name, value)
        response.headers["Cache-Control"] = "no-store"
        return response

    return app


def serve(
    database: Database, settings: Settings, clock: Clock, host: str, port: int, ready: Callable[[], None]
) -> None:
    """Until SIGTERM or SIGINT."""
    proxy: dict[str, Any] = {
        "trusted_proxy": settings.trusted_proxy,
        "trusted_proxy_headers": "x-forwarded-for x-forwarded-proto",
    }
    try:
        server = create_server(
            create_app(database, settings, clock),
            host=host,
            port=port,
            threads=8,
            ident="",
            url_prefix=urlsplit(settings.public_url).path,
            max_request_body_size=MAX_REQUEST_BYTES,
            **(proxy if settings.public_url.startswith("https:") else {}),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Give another --port or --host.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ready()
    server.run()
