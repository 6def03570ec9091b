"""Sends text through e-mail and chat services, and reports whether the service accepted it."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

MAX_MESSAGE_BYTES = 6000  # JSON escapes can triple it; DingTalk and Feishu take requests of 20,000 bytes


def create_plugin(url: str) -> Any:
    """Return Apprise's plugin for `url`, or None if it knows none."""
    import apprise

    # Its records hold URLs, so they must reach only the result of `notify`, which needs them enabled.
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.WARNING)
    # Images would be links to Apprise's own site.
    asset = apprise.AppriseAsset(app_id="monitor", app_desc="monitor", app_url="", image_url_mask="", image_url_logo="")
    return apprise.Apprise.instantiate(url, asset=asset)


def post_json(
    url: str, body: bytes, timeout: float, *, headers: Mapping[str, str] | None = None, code_field: str | None = None
) -> str | None:
    """Return the cause of refusal, if any. With `code_field`, the response must be JSON in which that field is 0."""
    import requests

    headers = {"content-type": "application/json", **(headers or {})}
    with requests.post(url, body, headers=headers, timeout=timeout, allow_redirects=False, stream=True) as response:
        if response.status_code // 100 != 2:
            return f"HTTP status {response.status_code}"
        if not code_field:
            return None
        try:
            code = int(response.json()[code_field])
        except ValueError, LookupError, TypeError:
            return f"HTTP status {response.status_code} without the service's {code_field}"
    return f"refused with error code {code}" if code else None


def _add_slack_preview(plugin: Any, title: str) -> None:
    """Apprise's payload has only `attachments`, but a phone's notification shows the top-level `text`."""
    send_payload = plugin._send
    plugin._send = lambda url, payload, **options: send_payload(url, {"text": title} | payload, **options)


def _describe_failure(log_text: str) -> str:
    """Apprise's warnings can hold a URL or a password, so only the numeric code is taken from them."""
    if match := re.search(r"\b(?:error|code)=(-?\d+)", log_text):
        return f"refused with error code {match[1]}"
    return "it did not answer, or refused the message"


def send_notification(url: str, render: Callable[..., tuple[str, str]], timeout: float) -> str | None:
    """Return the cause of failure, if any. `render(max_bytes=..., markdown=...)` returns a title and a body."""
    import apprise

    plugin = create_plugin(url)
    plugin.socket_connect_timeout = plugin.socket_read_timeout = timeout
    plugin_name = type(plugin).__name__
    is_teams = plugin_name == "NotifyWorkflows"  # a card links only what is a Markdown link
    title, body = render(max_bytes=min(plugin.body_maxlen, MAX_MESSAGE_BYTES), markdown=is_teams)
    # For these two, Apprise takes any HTTP 200 without an error code as success, even a proxy's block page.
    if plugin_name == "NotifyWeComBot":
        payload = json.dumps({"msgtype": "text", "text": {"content": f"{title}\n{body}"}})
        return post_json(plugin.api_url, payload.encode(), timeout, code_field="errcode")
    if plugin_name == "NotifyFeishu":
        payload = json.dumps({"msg_type": "text", "content": {"text": f"{title}\n{body}"}})
        return post_json(plugin.notify_url.format(token=plugin.token), payload.encode(), timeout, code_field="code")
    if plugin_name == "NotifySlack":
        _add_slack_preview(plugin, title)
    body_format = apprise.NotifyFormat.MARKDOWN if is_teams else apprise.NotifyFormat.TEXT
    with apprise.Apprise(plugin).notify(body, title, body_format=body_format) as result:
        return None if result else _describe_failure(" ".join(entry.message for entry in result.logs()))
