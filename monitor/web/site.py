"""What every page needs: the database, who is signed in, and rendering."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flask import current_app, get_flashed_messages, request, url_for
from flask_login import UserMixin, current_user
from flask_wtf.csrf import generate_csrf

from monitor.clock import Clock
from monitor.reports import templating
from monitor.settings import Settings
from monitor.store.alert_search import Reach
from monitor.store.audit import Actor
from monitor.store.database import Database
from monitor.store.staff import Member
from monitor.words import LANGUAGES

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Site:
    database: Database
    settings: Settings
    clock: Clock


@dataclass(eq=False)
class Visitor(UserMixin):  # type: ignore[misc]
    id: str  # the session's token
    member: Member
    reach: Reach


def site() -> Site:
    found: Site = current_app.extensions["monitor"]
    return found


def visitor() -> Visitor:
    found: Visitor = current_user
    return found


def actor() -> Actor:
    return Actor(visitor().member.name, site().clock())


def page(template: str, language: str | None = None, **values: Any) -> str:
    """Before sign-in, a page is in the browser's language."""
    member = visitor().member if current_user.is_authenticated else None
    default = site().settings.language
    language = language or (member.language if member else request.accept_languages.best_match((default, *LANGUAGES)))
    environment = templating.environment(language or default, site().settings.timezone, TEMPLATES)
    shared = {"member": member, "now": site().clock(), "here": request.endpoint, "problem": None}
    helpers = {"url_for": url_for, "csrf_token": generate_csrf, "messages": get_flashed_messages()}
    return environment.get_template(template).render(shared | helpers | values)
