"""Real SMTP and HTTP servers on loopback, as staff members' channels."""

import email
import email.policy
import json
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from platforms import http_server
from servers import free_port


class Hooks:
    """Keeps what is posted to /NAME, unless that name is down."""

    def __init__(self):
        self.url, self.down, self.requests = None, set(), []
        self.stall = None

    def __call__(self, path, _fields, headers, body):
        if path[1:] in self.down:
            return 503, {}
        self.requests.append((path[1:], headers, body))
        if (stall := self.stall) and json.loads(body)["kind"] == stall.kind:
            stall.arrived.set()
            stall.over.wait()
        return 200, {}

    @contextmanager
    def stalling(self, kind):
        """Messages of this kind are kept but not yet answered. Yields an event that is set when one has arrived."""
        self.stall = stall = SimpleNamespace(kind=kind, arrived=Event(), over=Event())
        try:
            yield stall.arrived
        finally:
            self.stall = None
            stall.over.set()

    def take(self, *kinds):
        """(name, kind, [(alert, reason)]) for each message since the last call."""
        messages, self.requests = [(name, json.loads(body)) for name, _, body in self.requests], []
        return sorted(
            (name, one["kind"], [(alert["alert"], alert["reason"]) for alert in one["alerts"]])
            for name, one in messages
            if not kinds or one["kind"] in kinds
        )


@contextmanager
def hook_server():
    with http_server(hooks := Hooks()) as hooks.url:
        yield hooks


class Mailbox:
    def __init__(self):
        self.port, self.refusing, self.mail = free_port(), False, []
        self.url = f"mailto://127.0.0.1:{self.port}?from=monitor@clinic.example&to=morgan@clinic.example"

    async def handle_DATA(self, _server, _session, envelope):
        if self.refusing:
            return "451 try later"
        self.mail.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    controller = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=mailbox.port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
