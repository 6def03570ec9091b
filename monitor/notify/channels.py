"""The ways to reach a staff member: whatever Apprise knows, and a signed JSON webhook."""

import base64
import hmac
import json
import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from hashlib import sha256

from monitor.clock import stamp
from monitor.errors import InputError
from monitor.notify import messages, services
from monitor.settings import SAFE_URL, Settings

CHAT_SERVICE_URL = re.compile(
    r"https://(hooks\.slack\.com/services|qyapi\.weixin\.qq\.com|oapi\.dingtalk\.com|open\.feishu\.cn)/", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Channel:
    url: str
    secret: str | None = None  # a webhook's

    @property
    def kind(self) -> str:
        return "webhook" if self.secret else self.url.partition(":")[0].lower()

    @property
    def digest(self) -> str:
        return sha256(self.url.encode()).hexdigest()[:8]


@dataclass(frozen=True, slots=True)
class Letter:
    id: str
    to: str
    language: str
    message: messages.Message
    created_at: datetime


def _convert_native_url(url: str) -> str:
    """Return the Apprise URL for a DingTalk or Feishu bot's own URL, and any other `url` unchanged."""
    url = re.sub(r"^https://oapi\.dingtalk\.com/robot/send\?access_token=(\w+)$", r"dingtalk://\1", url)
    return re.sub(r"^https://open\.feishu\.cn/open-apis/bot/v2/hook/([\w-]+)/?$", r"feishu://\1", url)


def service(url: str) -> Channel:
    url = _convert_native_url(url)
    if not url.isprintable() or not services.create_plugin(url):
        raise InputError(
            "A channel is not an address that Apprise knows, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS. "
            "For a plain HTTPS address, use --webhook."
        )
    if re.match(r"workflows?://[^/]+\.logic\.azure\.com\b", url, re.IGNORECASE):
        raise InputError("Teams has retired this form of address. Give --channel the https:// URL that Teams shows.")
    return Channel(url)


def webhook(url: str) -> Channel:
    if not re.fullmatch(SAFE_URL, url) or not url.isprintable():
        raise InputError("A webhook must start with https://, unless it names this machine.")
    if CHAT_SERVICE_URL.match(url):
        raise InputError("This URL is a chat service's, which cannot read a webhook's JSON. Give it with --channel.")
    return Channel(url, "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode())


def _post_webhook(url: str, secret: str, letter: Letter, text: str, settings: Settings, now: datetime) -> str | None:
    """Signed as standardwebhooks.com lays down."""
    alerts = [
        one | {"link": messages.link(settings.public_url, one["alert"])} for one in letter.message.get("alerts", [])
    ]
    envelope = {"id": letter.id, "created_utc": stamp(letter.created_at), "to": letter.to, "text": text}
    body, sent = json.dumps(envelope | letter.message | {"alerts": alerts}).encode(), int(now.timestamp())
    signature = hmac.digest(
        base64.b64decode(secret.removeprefix("whsec_")), f"{letter.id}.{sent}.".encode() + body, "sha256"
    )
    headers = {"webhook-id": letter.id, "webhook-timestamp": str(sent)}
    headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
    return services.post_json(url, body, settings.request_seconds, headers=headers)


def send(channel: Channel, letter: Letter, settings: Settings, now: datetime) -> str | None:
    """Return the cause of failure, or None if the service accepted `letter`. Never raises."""
    render = partial(messages.render_message, letter.message, letter.id, letter.language, settings.public_url)
    try:
        if not channel.secret:
            return services.send_notification(channel.url, render, settings.request_seconds)
        text = "\n\n".join(render(max_bytes=services.MAX_MESSAGE_BYTES))
        return _post_webhook(channel.url, channel.secret, letter, text, settings, now)
    except Exception as error:  # its message can hold the URL
        return f"{'no answer' if isinstance(error, OSError) else 'cannot send'} ({type(error).__name__})"
