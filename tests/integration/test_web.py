"""The pages, and who may see them."""

import io
import re
from urllib.parse import urlsplit

import openpyxl
import pytest
from support import lines

from monitor.collect import authorise
from monitor.errors import StoreError
from monitor.store import post_notices
from monitor.web.app import create_app

PASSWORD = "correct horse battery"
PUBLIC = {"entrance.sign_in", "entrance.sign_out", "entrance.welcome", "entrance.weibo_callback", "entrance.style"}


class Visitor:
    def __init__(self, app):
        self.client = app.test_client()

    def get(self, path, **options):
        return self.client.get(path, buffered=True, **options)

    def post(self, path, token=True, **form):
        found = re.search(r'csrf_token" value="([^"]+)', self.get("/sign-in").text)
        return self.client.post(path, data=form | ({"csrf_token": found[1]} if token else {}))


@pytest.fixture
def app(ward):
    ward.ingest("s=0.9 ash's private words", ward.post("s=0.9 <script>elm's</script>", "elm"))
    ward.tick()
    return create_app(ward.database, ward.settings, ward.clock)


@pytest.fixture
def invite(cli):
    return lambda name: urlsplit(cli("staff", "edit", name, "--invite").stdout.split()[-1]).path


@pytest.fixture
def enter(app, invite):
    def signed_in(name):
        visitor = Visitor(app)
        assert visitor.post(invite(name), password=PASSWORD, again=PASSWORD).status_code == 303
        return visitor

    return signed_in


def routes(app):
    """Every route, filled in with what is morgan's."""
    values = {"number": 1, "day": "2026-06-02", "token": "guess"}
    for rule in app.url_map.iter_rules():
        for method in rule.methods & {"GET", "POST"}:
            yield rule.endpoint, method, rule.build({name: values[name] for name in rule.arguments})[1]


def content(response):
    if response.mimetype.endswith("sheet"):
        return str([list(sheet.values) for sheet in openpyxl.load_workbook(io.BytesIO(response.data))])
    return response.text


@pytest.mark.parametrize("name", [None, "lin", "morgan"])
def test_no_route_shows_or_changes_what_is_someone_elses(ward, app, enter, name):
    ward.act(1, "acknowledged")
    ward.tick(days=1)
    visitor, shown = enter(name) if name else Visitor(app), set()
    for endpoint, method, path in sorted(routes(app)):
        response = visitor.get(path) if method == "GET" else visitor.post(path, action="noted", note="mine", version=1)
        shown |= {endpoint} if re.search(r"\bash\b|private", content(response)) else set()
        assert response.headers["Cache-Control"] == "no-store"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
        if not name and endpoint not in PUBLIC:
            assert response.location.startswith("/sign-in")
    mine = {f"cases.{page}" for page in ("queue", "alert", "people", "report", "spreadsheet")}
    assert shown == (mine if name == "morgan" else set())
    assert any(step.note for alert in ward.alerts() for step in alert.steps) == (name == "morgan")


def test_cover_and_escalation_open_an_alert_and_a_move_closes_it(ward, enter, cli):
    lin, sam, morgan = map(enter, ("lin", "sam", "morgan"))
    cli("staff", "edit", "morgan", "--away-until", "2026-06-01", "--cover", "lin")
    assert [visitor.get("/alerts/1").status_code for visitor in (lin, sam)] == [200, 404]
    ward.tick(minutes=15)
    assert sam.get("/alerts/1").status_code == 200
    assert ">ash<" not in sam.get("/people").text
    cli("staff", "edit", "morgan", "--away-until", "")
    assert lin.get("/alerts/1").status_code == 404
    ward.tick(days=1)
    morgan = enter("morgan")
    assert "private" in morgan.get("/reports/2026-06-02").text
    ward.edit(case_worker="lin")
    assert morgan.get("/alerts/1").status_code == 404
    assert "private" not in morgan.get("/reports/2026-06-02").text


def test_an_action_is_refused_if_evidence_arrived_since_the_page_loaded(ward, enter):
    morgan = enter("morgan")
    ward.ingest("s=0.8 newer words")
    ward.tick()
    refused = morgan.post("/alerts/1", action="resolve", outcome="false alarm", note="my note", version=1)
    assert (refused.status_code, ward.alerts()[0].state) == (409, "open")
    assert re.search(r">new<.*newer words.*my note</textarea>", refused.text, re.S)
    assert morgan.post("/alerts/1", action="resolve", outcome="referred", version=2).status_code == 303
    late = morgan.post("/alerts/1", action="resolve", outcome="false alarm", version=2)
    assert (late.status_code, ward.alerts()[-1].outcome) == (409, "referred")


def test_the_notice_of_an_erasure_can_be_acknowledged(ward, enter, cli):
    morgan, lin = enter("morgan"), enter("lin")
    cli("users", "erase", "ash", "--yes")
    assert "An erased person" in morgan.get("/").text
    assert lin.post("/alerts/1", action="acknowledged").status_code == 404
    assert morgan.post("/alerts/1", action="acknowledged").status_code == 303
    assert "No alert is waiting" in morgan.get("/").text


def test_every_view_of_evidence_is_audited(ward, enter, cli):
    ward.tick(days=1)
    morgan = enter("morgan")
    for path in ("/", "/alerts/1", "/reports/2026-06-02", "/export.xlsx"):
        morgan.get(path)
    trail = lines(cli("audit", "--user", "ash", "--actor", "morgan", "--format", "jsonl").stdout)
    assert [row["action"] for row in trail] == ["viewed", "viewed a report", "exported"]


def test_text_stays_text(enter):
    lin = enter("lin")
    lin.post("/alerts/2", action="noted", note="</textarea><img src=x>")
    html = lin.get("/alerts/2").text
    assert ("<script" in html, "<img" in html, html.count("&lt;")) == (False, False, 4)


def test_an_invitation_works_once_for_three_days_and_needs_a_good_password(ward, app, invite):
    visitor, link = Visitor(app), invite("morgan")
    assert visitor.post("/sign-in", name="morgan", password="").status_code == 401
    assert visitor.post(link, password="short", again="short").status_code == 400
    assert visitor.post(link, password=PASSWORD, again="another one entirely").status_code == 400
    assert visitor.post(link, password=PASSWORD, again=PASSWORD).status_code == 303
    assert visitor.get(link).status_code == 410
    link = invite("lin")
    ward.wait(days=3)
    assert visitor.get(link).status_code == 410


@pytest.mark.parametrize(
    "ending", ["staff remove morgan --move-to lin", "staff edit morgan --invite", "sign out", "time"]
)
def test_a_session_ends_for_good(ward, app, enter, cli, ending):
    morgan, thief = enter("morgan"), Visitor(app)
    thief.client.set_cookie("monitor", morgan.client.get_cookie("monitor").value)
    assert thief.get("/").status_code == 200
    {"sign out": lambda: morgan.post("/sign-out"), "time": lambda: ward.wait(hours=12)}.get(
        ending, lambda: cli(*ending.split())
    )()
    assert thief.get("/").status_code == 302


def test_guessing_is_limited_and_locks_out_no_other_member(app, enter):
    enter("morgan"), enter("lin")
    visitor = Visitor(app)
    assert [visitor.post("/sign-in", name="Morgan", password="guess").status_code for _ in range(6)] == [401] * 5 + [
        429
    ]
    assert visitor.post("/sign-in", name="morgan ", password=PASSWORD).status_code == 429
    assert visitor.post("/sign-in", name="lin", password=PASSWORD).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/alerts/1", "/alerts/1"), ("//evil.example", "/"), ("https://evil.example", "/")]
)
def test_signing_in_leads_only_to_this_site(app, enter, wanted, reached):
    enter("morgan")
    assert Visitor(app).post(f"/sign-in?next={wanted}", name="morgan", password=PASSWORD).location == reached


def test_a_forged_or_huge_request_changes_nothing(ward, enter):
    morgan = enter("morgan")
    assert morgan.post("/alerts/1", token=False, action="acknowledged").status_code == 400
    assert morgan.post("/alerts/1", action="acknowledged", note="x" * 300_000).status_code == 413
    assert ward.alerts()[0].state == "open"


def test_cookies_are_secure_behind_https(ward):
    app = create_app(ward.database, ward.configured(public_url="https://clinic.example").settings, ward.clock)
    cookie = Visitor(app).get("/sign-in").headers["Set-Cookie"]
    assert all(part in cookie for part in ("__Host-", "Secure", "HttpOnly", "SameSite=Lax"))


def test_a_database_failure_gives_a_plain_page(ward, enter, monkeypatch):
    morgan = enter("morgan")

    def broken():
        raise StoreError("the server at 10.0.0.1")

    with monkeypatch.context() as patch:
        patch.setattr(ward.database, "read", broken)
        response = morgan.get("/")
    assert (response.status_code, "10.0.0.1" in response.text) == (503, False)


def test_a_participant_authorises_by_opening_a_link(ward, weibo):
    ward.configured().edit(weibo="9900000007")
    visitor = Visitor(create_app(ward.database, ward.settings, ward.clock))
    state = authorise.invitations(ward.database, ward.settings, None, ward.now)[0].link.rpartition("=")[2]
    for query in (
        "state=guess&code=code-9900000007",
        f"state={state}&code=code-9900000008",
        f"state={state}&error=denied",
    ):
        assert visitor.get(f"/weibo/callback?{query}").status_code == 400
    assert ward.user().accounts[1].token_expires_at is None
    done = visitor.get(f"/weibo/callback?state={state}&code=code-9900000007", headers={"Accept-Language": "zh-CN,zh"})
    assert "2026年7月1日" in done.text
    assert ward.user().accounts[1].token_expires_at


def test_a_stale_page_cannot_acknowledge_a_notice(ward, enter, cli):
    morgan = enter("morgan")
    cli("users", "pause", "ash")
    assert morgan.post("/alerts/1", action="acknowledged", version=1, notice="").status_code == 409
    assert morgan.post("/alerts/1", action="acknowledged", version=1, notice="paused").status_code == 303


def test_a_plan_heads_the_queue_and_self_harm_is_same_day(ward, enter):
    ward.enrol("oak", case_worker="morgan")
    ward.ingest("h=0.9", ward.post("s=0.6 a=0.9", "oak"))
    ward.tick()
    morgan = enter("morgan")
    assert re.search(r">oak<.*plan or an act.*>ash<.*>same-day<.*self-harm", morgan.get("/").text, re.S)
    assert "plan or an act" not in morgan.get("/alerts/1").text


def test_a_notice_of_unscored_posts_stays_until_its_count_is_acknowledged(ward, enter):
    morgan, lin = enter("morgan"), enter("lin")
    with ward.database.write() as connection:
        post_notices.add(connection, 1, "erased", 2, ward.now)
    assert "could be scored" not in lin.get("/").text
    for visitor, post_count, is_shown in ((lin, 2, True), (morgan, 1, True), (morgan, 2, False)):
        visitor.post("/unscored", user=1, reason="erased", count=post_count)
        assert ("could be scored: 2" in morgan.get("/").text) == is_shown


def test_the_on_call_contacts_report_has_the_alerts_of_their_queue(ward, enter):
    ward.tick(minutes=15)
    ward.tick(days=1)
    assert "private words" in enter("sam").get("/reports/2026-06-02").text
