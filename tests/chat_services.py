"""A loopback server that answers as the documents of Slack, Teams, WeCom, DingTalk and Feishu say."""

import base64
import hmac
import json
from dataclasses import dataclass
from threading import Event

TEAMS_HOST = "default1.ab.environment.api.powerplatform.com"
DINGTALK_SECRET = "SECret0"


@dataclass(frozen=True)
class ChatService:
    channel_url: str
    host: str
    success: tuple
    refusals: dict  # response by the code that the operator should see
    too_large: tuple


def create_error(code, message, field="errcode"):
    return 200, {field: code, "errmsg" if field == "errcode" else "msg": message}


SERVICES = {
    "slack": ChatService(
        "https://hooks.slack.com/services/T0AAA/B0BBB/token0",
        "hooks.slack.com",
        (200, b"ok"),
        {404: (404, b"no_service"), 410: (410, b"channel_is_archived"), 429: (429, b"rate_limited")},
        (400, b"invalid_payload"),
    ),
    "teams": ChatService(
        f"https://{TEAMS_HOST}:443/powerautomate/automations/direct/workflows/abc123/triggers/manual/paths/invoke"
        "?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=token0",
        TEAMS_HOST,
        (202, b""),
        {401: (401, {"error": {"code": "AuthorizationFailed"}}), 400: (400, {"error": {"code": "TriggerDisabled"}})},
        (413, b""),
    ),
    "wecom": ChatService(
        "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=token0",
        "qyapi.weixin.qq.com",
        create_error(0, "ok"),
        {93000: create_error(93000, "invalid webhook url"), 45009: create_error(45009, "api freq out of limit")},
        create_error(40058, "text.content exceed max length 2048"),
    ),
    "dingtalk": ChatService(
        f"dingtalk://{DINGTALK_SECRET}@token0",
        "oapi.dingtalk.com",
        create_error(0, "ok"),
        {310000: create_error(310000, "keywords not in content"), 410100: create_error(410100, "send too fast")},
        create_error(460101, "message too long"),
    ),
    "feishu": ChatService(
        "https://open.feishu.cn/open-apis/bot/v2/hook/token0",
        "open.feishu.cn",
        create_error(0, "success", "code"),
        {19024: create_error(19024, "Key Words Not Found", "code"), 11232: create_error(11232, "limited", "code")},
        create_error(9499, "Bad Request", "code"),
    ),
}


def extract_text(name, payload):
    """Return the text that the service would display. A payload in another shape raises."""
    match name:
        case "slack":
            return payload["text"] + "\n" + payload["attachments"][0]["text"]
        case "teams":
            return "\n".join(block["text"] for block in payload["attachments"][0]["content"]["body"])
        case "feishu":
            return payload["content"][payload["msg_type"]]
        case _:
            return payload[payload["msgtype"]]["content"]


def is_too_large(name, text, body):
    limits = {"slack": 40_000, "teams": 28_000, "dingtalk": 20_000, "feishu": 20_000}
    return len(text.encode()) > 2048 if name == "wecom" else len(body) > limits[name]


class ChatServer:
    """Serves /HOST/PATH. It gives `response` instead of accepting, and waits for `is_responding`."""

    def __init__(self):
        self.accepted, self.response, self.is_responding = [], None, Event()
        self.is_responding.set()

    def __call__(self, path, fields, _headers, body):
        name, service = next(item for item in SERVICES.items() if path.startswith(f"/{item[1].host}"))
        self.is_responding.wait()
        if "token0" not in path + str(fields):
            return next(iter(service.refusals.values()))
        if name == "dingtalk":
            signature = hmac.digest(
                DINGTALK_SECRET.encode(), f"{fields['timestamp']}\n{DINGTALK_SECRET}".encode(), "sha256"
            )
            if fields["sign"] != base64.b64encode(signature).decode():
                return create_error(310000, "sign not match")
        text = extract_text(name, json.loads(body))
        if is_too_large(name, text, body):
            return service.too_large
        if not self.response:
            self.accepted.append(text)
        return self.response or service.success
