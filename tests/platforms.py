"""Loopback stand-ins for Reddit and Weibo, with their quirks. All people and posts are invented."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

from monitor.sources.weibo import ID_EPOCH

SECRET = "app-secret-zz"


@contextmanager
def http_server(answer):
    """`answer(path, fields, headers, body)` gives a status, a body and optionally headers. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
            fields = dict(parse_qsl(f"{url.query}&{body.decode()}"))
            status, reply, *headers = answer(url.path.rstrip("/"), fields, self.headers, body)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {"content-length": len(data), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that gave up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Platform:
    def __init__(self):
        self.calls, self.serial = [], count(1)
        self.faults = {}  # part of a path, or a uid -> a reply, or a function that may give one

    def __call__(self, path, fields, headers, _body):
        self.calls.append((path, fields))
        for where, fault in list(self.faults.items()):
            if (where in path or where == fields.get("uid")) and (reply := fault(fields) if callable(fault) else fault):
                return reply
        return self.answer(path, fields, headers)


class Reddit(Platform):
    def __init__(self):
        super().__init__()
        self.items, self.agents = {}, set()

    def settings(self, url):
        app = {"reddit_client_id": "app", "reddit_client_secret": SECRET, "reddit_operator": "u/clinic_zz"}
        return app | {"reddit_url": url, "reddit_api_url": url}

    def add(self, author, text, at, kind="t1", **more):
        number = f"k{next(self.serial)}"
        words = {"body": text, "link_title": "not theirs"} if kind == "t1" else {"title": text, "selftext": ""}
        record = {"id": number, "name": f"{kind}_{number}", "author": author, "created_utc": at.timestamp()}
        self.items[record["name"]] = record | {"edited": False} | words | more
        return self.items[record["name"]]

    def answer(self, path, fields, headers):
        self.agents.add(headers["user-agent"])
        if path == "/api/v1/access_token":
            if headers["authorization"] != "Basic " + base64.b64encode(f"app:{SECRET}".encode()).decode():
                return 401, {"error": 401}
            return 200, {"access_token": "reddit-token-zz", "expires_in": 3600, "scope": "*"}
        assert (headers["authorization"], fields["raw_json"]) == ("bearer reddit-token-zz", "1")
        if path == "/api/info":
            names = fields["id"].split(",")
            assert len(names) <= 100
            return self.listing([self.items[name] for name in names if name in self.items])
        _, _, handle, which = path.split("/")
        kinds = {"submitted": "t3", "comments": "t1", "overview": ("t1", "t3")}[which]
        mine = [r for r in list(self.items.values()) if r["author"].lower() == handle and r["name"].startswith(kinds)]
        mine = sorted(mine, key=lambda record: (not record.get("pinned"), -record["created_utc"]))[:1000]
        if anchor := fields.get("after"):
            names = [record["name"] for record in mine]
            mine = mine[names.index(anchor) + 1 :] if anchor in names else []
        page = mine[: int(fields["limit"])]
        return self.listing(page, page[-1]["name"] if len(mine) > len(page) else None)

    def listing(self, records, after=None):
        children = [{"kind": record["name"][:2], "data": record} for record in records]
        return 200, {"kind": "Listing", "data": {"after": after, "children": children}}


class Weibo(Platform):
    """The code `code-UID` gives the token `token-UID`."""

    def __init__(self):
        super().__init__()
        self.statuses = []

    def settings(self, url):
        app = {"weibo_client_id": "1", "weibo_client_secret": SECRET, "weibo_url": url}
        return app | {"weibo_redirect_uri": "https://clinic.example/weibo/callback"}

    def add(self, uid, text, at, **more):
        mid = (int(at.timestamp()) - ID_EPOCH << 22) + next(self.serial)
        self.statuses.append({"id": mid, "idstr": str(mid), "text": f"{text} \u200b", "user": {"idstr": uid}} | more)
        return self.statuses[-1]

    def answer(self, path, fields, _headers):
        if path == "/oauth2/access_token":
            uid = fields["code"].removeprefix("code-")
            if fields["client_secret"] != SECRET or not uid.isdigit():
                return 400, {"error": "invalid_grant", "error_code": 21325}
            return 200, {"access_token": f"token-{uid}", "expires_in": 30 * 86400, "uid": uid}
        if fields["access_token"] != f"token-{fields['uid']}":
            return 400, {"error": "invalid_access_token", "error_code": 21332}
        mine = [status for status in self.statuses if status["user"]["idstr"] == fields["uid"]]
        return 200, {"statuses": sorted(mine, key=lambda status: (not status.get("top"), -status["id"]))[:5]}
