"""Weibo's official API. It shows only the newest posts of the person whose token is used."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from monitor.errors import InputError
from monitor.settings import Settings
from monitor.sources import weibo
from monitor.sources.json_tables import Record, parse_json
from monitor.sources.post import Dropped, Post, Reason
from monitor.sources.setbacks import (
    EXPIRED,
    LIMIT_REACHED,
    REMOVED,
    TOKEN_REFUSED,
    UNAVAILABLE,
    AccountSetback,
    PlatformSetback,
    Setback,
    malformed,
)

PAGE = 5
HOUR = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Token:
    value: str
    uid: str
    lifetime: timedelta


def _setback(code: int) -> Setback:
    if code in (10006, 21321):  # one token can cause these, so they must not pause the other accounts
        remedy = "Use `monitor users authorize`, or check the app's standing on open.weibo.com"
        return AccountSetback(f"Weibo refuses the token or the app (error {code}). {remedy}", TOKEN_REFUSED)
    if code in (10004, 10005, 10014):
        return PlatformSetback(f"Weibo refuses the app (error {code}). Check its standing on open.weibo.com", HOUR)
    if code == 10022:
        return PlatformSetback(f"Weibo's hourly {LIMIT_REACHED}", HOUR)
    if code in (10023, 10024):
        return AccountSetback("Weibo's limit for this person is reached", wait=HOUR)
    if code == 20003:
        return AccountSetback("the account does not exist", UNAVAILABLE)
    if code == 21319:
        return AccountSetback("the person removed the authorisation. Ask whether they still consent", REMOVED)
    if code in (21301, 21314, 21315, 21316, 21317, 21327, 21332):
        return AccountSetback("the token is no longer valid. Use `monitor users authorize`", EXPIRED)
    return AccountSetback(f"Weibo's error {code}")


def _get_text(record: Record, name: str) -> str:
    value = record.get(name)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"it has no {name}")
    return str(value)


def _status(record: Any, uid: str) -> Post | Dropped:
    try:
        if not isinstance(record, dict):
            raise InputError("it is not a JSON object")
        if record.get("deleted") in ("1", 1):
            return Dropped(Reason.DELETED)
        user, long = record.get("user"), record.get("longText")
        if isinstance(user, dict) and str(user.get("idstr") or user.get("id")) != uid:
            return Dropped(Reason.NOT_ENROLLED)
        whole = long.get("longTextContent") if isinstance(long, dict) else None
        mid = weibo.exact_id(_get_text(record, "idstr" if "idstr" in record else "id"), "")
        return weibo.post(mid, uid, whole if whole and isinstance(whole, str) else _get_text(record, "text"))
    except InputError as error:
        return Dropped(Reason.BROKEN, f"an item: {error}")


class WeiboClient:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.url = settings, settings.weibo_url

    def _call(self, method: str, path: str, **options: Any) -> Record:
        import requests  # a run that calls no platform need not load it

        try:
            response = requests.request(
                method, self.url + path, timeout=self.settings.request_seconds, allow_redirects=False, **options
            )
        except requests.RequestException as error:  # its message holds the URL, and so the token
            raise AccountSetback(f"no answer ({type(error).__name__})") from None
        parsed = parse_json(response.content.decode(errors="replace"))
        reply = parsed if isinstance(parsed, dict) else {}
        if (code := str(reply.get("error_code") or "")).isdecimal():
            raise _setback(int(code))
        if response.status_code == requests.codes.too_many_requests:
            raise PlatformSetback(f"Weibo's {LIMIT_REACHED}", HOUR / 6)
        if response.status_code != requests.codes.ok:
            raise AccountSetback(f"HTTP status {response.status_code}")
        return reply

    def _app(self) -> dict[str, str | None]:
        return {"client_id": self.settings.weibo_client_id, "redirect_uri": self.settings.weibo_redirect_uri}

    def link(self, state: str) -> str:
        return f"{self.url}/oauth2/authorize?{urlencode(self._app() | {'response_type': 'code', 'state': state})}"

    def token(self, code: str) -> Token:
        assert self.settings.weibo_client_secret
        secret = self.settings.weibo_client_secret.get_secret_value()
        grant = self._app() | {"client_secret": secret, "grant_type": "authorization_code", "code": code}
        reply = self._call("POST", "/oauth2/access_token", data=grant)
        try:
            value, uid, seconds = (_get_text(reply, name) for name in ("access_token", "uid", "expires_in"))
            return Token(value, uid, timedelta(seconds=min(float(seconds), 1e9)))
        except InputError, ValueError:
            raise malformed() from None

    def timeline(self, uid: str, token: str) -> list[Post | Dropped]:
        """Asked for without `since_id`: the overlap shows edits, and whether there is a gap."""
        parameters = {"access_token": token, "uid": uid, "count": 100}
        statuses = self._call("GET", "/2/statuses/user_timeline.json", params=parameters).get("statuses")
        if not isinstance(statuses, list):
            raise malformed()
        return [_status(record, uid) for record in statuses]
