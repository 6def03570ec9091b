"""The pages that need no session: signing in, setting a password, and Weibo's callback."""

import re
import secrets
from datetime import timedelta
from typing import Any

from flask import Blueprint, Response, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import login_user, logout_user
from werkzeug.exceptions import Gone
from werkzeug.security import check_password_hash, generate_password_hash

from monitor.collect import authorise
from monitor.errors import InputError
from monitor.notify import rota as rotas
from monitor.reports.templating import STYLE
from monitor.staffing import INVITATION_LIFE, digest
from monitor.store import audit, dialects, staff
from monitor.store.audit import Actor
from monitor.store.staff import Member
from monitor.web.site import Visitor, page, site, visitor

SESSION_LIFE = timedelta(hours=12)
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256

entrance = Blueprint("entrance", __name__)
_NOBODYS = generate_password_hash(secrets.token_hex())  # so that an unknown name takes as long as a known one


def _typed_name() -> str:
    return " ".join(request.form.get("name", "").split()).casefold()


def limit_attempts(limiter: Limiter, views: dict[str, Any]) -> None:
    """The limit per name is the widest, or anyone who knew a name could easily lock its owner out."""
    failed: dict[str, Any] = {"methods": ["POST"], "deduct_when": lambda response: response.status_code != 303}
    for rate, key in (
        ("5 per 15 minutes", lambda: f"{get_remote_address()} {digest(_typed_name())}"),
        ("30 per 15 minutes", get_remote_address),
        ("50 per hour", lambda: digest(_typed_name())),
    ):
        views["entrance.sign_in"] = limiter.limit(rate, key_func=key, **failed)(views["entrance.sign_in"])
    for name in ("entrance.welcome", "entrance.weibo_callback"):
        views[name] = limiter.limit("60 per 15 minutes")(views[name])


def load_visitor(token: str) -> Visitor | None:
    with site().database.read() as connection:
        rota = rotas.load(connection, site().clock())
        member = rota.members.get(staff.in_session(connection, digest(token), rota.now) or 0)
        return Visitor(token, member, rotas.reach(connection, rota, member)) if member else None


def _enter(member: Member) -> ResponseReturnValue:
    token, now = secrets.token_urlsafe(32), site().clock()
    with site().database.write() as connection:
        staff.start_session(connection, member.id, digest(token), now, now + SESSION_LIFE)
        audit.record(connection, Actor(member.name, now), "signed in")
    session.clear()
    session.permanent = True
    login_user(load_visitor(token))
    wanted = request.args.get("next", "")
    return redirect(wanted if re.fullmatch(r"(/[a-z0-9_-]+)+", wanted) else url_for("cases.queue"), 303)


@entrance.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method != "POST":
        return page("sign_in.html", name="")
    with site().database.read() as connection:
        member = rotas.load(connection, site().clock()).named(_typed_name())
    stored = member.password_hash if member else None
    if check_password_hash(stored or _NOBODYS, request.form.get("password", "")) and member and stored:
        return _enter(member)
    return page("sign_in.html", name=request.form.get("name", ""), problem="The name or the password is wrong."), 401


@entrance.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    if visitor().is_authenticated:
        with site().database.write() as connection:
            staff.end_session(connection, digest(visitor().id))
    logout_user()
    session.clear()
    return redirect(url_for(".sign_in"), 303)


def _invited(members: list[Member], token: str) -> Member:
    for member in members:
        if (
            member.invitation == digest(token)
            and member.invited_at
            and site().clock() - member.invited_at < INVITATION_LIFE
        ):
            return member
    raise Gone


@entrance.route("/welcome/<token>", methods=["GET", "POST"])
def welcome(token: str) -> ResponseReturnValue:
    with site().database.read() as connection:
        member = _invited(staff.members(connection), token)
    if request.method != "POST":
        return page("welcome.html", member.language, name=member.name)
    password, problem = request.form.get("password", ""), None
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD or len(set(password)) < 5:
        problem = "Use at least 12 characters, such as a few words."
    elif password != request.form.get("again"):
        problem = "The two passwords differ."
    if problem:
        return page("welcome.html", member.language, name=member.name, problem=problem), 400
    hashed = generate_password_hash(password)
    with site().database.write() as connection:
        dialects.lock_administration(connection)
        _invited(staff.members(connection), token)
        staff.change(connection, member.id, password_hash=hashed, invitation=None, invited_at=None)
    return _enter(member)


@entrance.get("/weibo/callback")
def weibo_callback() -> ResponseReturnValue:
    here, (state, code) = site(), (request.args.get(name, "") for name in ("state", "code"))
    try:
        if not code:
            raise InputError("Weibo gave no permission, so nothing was changed.")
        until = authorise.accept_callback(here.database, here.settings, state, code, here.clock())
    except InputError as error:
        return page("weibo.html", until=None, problem=str(error).partition(" (")[0]), 400
    return page("weibo.html", until=until)


@entrance.get("/style.css")
def style() -> Response:
    return Response(STYLE, mimetype="text/css")
