"""A participant lets the operator's Weibo app read their posts."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from sqlalchemy import Connection

from monitor.coverage import TOKEN_WARNING
from monitor.errors import InputError
from monitor.settings import CREDENTIALS, Settings
from monitor.sources.setbacks import Setback
from monitor.sources.weibo_api import WeiboClient
from monitor.store import accounts, tokens, users
from monitor.store.database import Database

LINK_LIFE = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Invitation:
    user: str
    token_expires_utc: datetime | None
    link: str


def _client(settings: Settings) -> WeiboClient:
    if not settings.collects("weibo"):
        raise InputError(f"Weibo's API is not set up. Give the settings {', '.join(CREDENTIALS['weibo'])}.")
    return WeiboClient(settings)


def _grant(connection: Connection, user: str, now: datetime) -> tokens.Grant:
    users.require(connection, user=user)
    if not (grant := tokens.of_user(connection, user, now)):
        raise InputError(f"{user!r} has no Weibo account under a current consent. See `monitor users show`.")
    return grant


def invitations(database: Database, settings: Settings, user: str | None, now: datetime) -> list[Invitation]:
    """For one user, or for all whose token is missing or about to expire. A link that was sent lately stays valid."""
    client, found = _client(settings), []
    with database.write() as connection:
        for grant in [_grant(connection, user, now)] if user else tokens.lacking(connection, now, now + TOKEN_WARNING):
            live = grant.invitation if grant.invited_at and now - grant.invited_at < LINK_LIFE else None
            state = live or secrets.token_urlsafe(24)
            accounts.change(connection, grant.account_id, invitation=state, invited_at=now)
            found.append(Invitation(grant.user, grant.token_expires_at, client.link(state)))
    return found


def _redeem(database: Database, settings: Settings, grant: tokens.Grant, code: str, now: datetime) -> datetime:
    try:
        token = _client(settings).token(code)
    except Setback as setback:
        raise InputError(f"Weibo gave no token ({setback.cause}). A code works once: open the link again.") from None
    if token.uid != grant.handle:
        raise InputError("That is not the enrolled Weibo account, so nothing was stored. Sign in as that one.")
    with database.write() as connection:
        users.lock(connection, [grant.user_id])
        _grant(connection, grant.user, now)
        values = {"token": database.vault.key(connection).seal(token.value), "token_expires_at": now + token.lifetime}
        cleared = dict.fromkeys(("invitation", "invited_at", "problem", "due_at"))
        accounts.change(connection, grant.account_id, failures=0, **values, **cleared)
    return now + token.lifetime


def accept(database: Database, settings: Settings, user: str, answer: str, now: datetime) -> datetime:
    """`answer` is the code, or the whole address that Weibo sent the person to. Returns when the token expires."""
    with database.read() as connection:
        grant = _grant(connection, user, now)
    query = parse_qs(urlsplit(answer).query if "?" in answer else "")
    if query and ("code" not in query or query.get("state", [grant.invitation]) != [grant.invitation]):
        raise InputError("That address has no code, or is from another person's link. Open the link again.")
    return _redeem(database, settings, grant, query["code"][0] if query else answer.strip(), now)


def accept_callback(database: Database, settings: Settings, state: str, code: str, now: datetime) -> datetime:
    with database.read() as connection:
        grant = tokens.invited(connection, state, now) if state.isascii() and state.isprintable() else None
    if not grant or not grant.invited_at or now - grant.invited_at > LINK_LIFE:
        raise InputError("This link is unknown, used or too old. Ask for a new one.")
    return _redeem(database, settings, grant, code, now)
