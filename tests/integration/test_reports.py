import io
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
from browsing import DESKTOP, PHONE, fits, tab
from servers import ROOT
from structlog.testing import capture_logs

from monitor import coverage, words
from monitor.alerts import casework
from monitor.errors import InputError
from monitor.notify import messages
from monitor.operation import health
from monitor.reports import archive, chart, report
from monitor.rights import erasure


def section(html, heading):
    return html.partition(f">{heading}")[2].partition("<h2")[0]


def test_each_section_has_the_right_people(ward, cli):
    ward.enrol("fir", consent_until=date(2026, 6, 20))
    ward.ingest("s=0.9", ward.post("s=0.01", "elm", days=9), ward.post("s=0.28", "elm"))
    ward.tick()
    ward.tick(minutes=20)
    html = cli("report").stdout
    headings = ("Who needs", "Rising", "Overdue alerts", "People we cannot", "Consents")
    assert [re.findall(r">(ash|elm|fir)<", section(html, one)) for one in headings] == [
        ["ash"],
        ["elm"],
        ["ash"],
        ["fir"],
        ["fir"],
    ]
    assert re.findall(r">(ash|elm|fir)<", cli("report", "--case-worker", "lin").stdout) == ["elm"]


@pytest.mark.parametrize("size", [1, 7, 40, 1000])
def test_a_report_is_read_in_pieces_that_split_nobodys_block(monkeypatch, size):
    monkeypatch.setattr(archive, "PIECE_CHARACTERS", size)
    html = "<h1>\n" + "".join(f"<!--user:{n}-->\n花\nwords<!--/user-->" + "\n" * (n % 2) for n in range(9)) + "end"
    pieces = list(archive.pieces(io.StringIO(html)))
    assert "".join(pieces) == html
    assert "".join(archive.keeping(piece, "user", {4}) for piece in pieces) == archive.keeping(html, "user", {4})


def test_someone_erased_while_a_report_is_made_is_left_out(ward, cli, monkeypatch):
    def overtaken(*arguments):
        yield from render(*arguments)
        erasure.erase(ward.database, ward.settings, ward.clock, "ash", ward.actor())

    ward.ingest("s=0.9 private", ward.post("s=0.9 shown", "elm"))
    ward.tick()
    render = report.render
    monkeypatch.setattr(report, "render", overtaken)
    monkeypatch.setattr(archive, "PIECE_CHARACTERS", 100)
    html = cli("report").stdout
    assert [words in html for words in (">ash<", "0.9 private", ">elm<", "0.9 shown")] == [False, False, True, True]
    assert "exported a report" in cli("audit", "--user", "elm").stdout


def test_a_card_shows_the_strongest_posts_and_counts_the_rest(ward, cli):
    ward.ingest(*(f"s=0.{n} words" for n in range(5, 10)))
    ward.tick()
    html = cli("report").stdout
    assert re.findall(r"s=0\.(\d) words", html) == ["9", "8", "7"]
    assert "s page: 2<" in html


def test_an_earlier_night_shows_what_was_open_then(ward, cli):
    ward.ingest("s=0.9 words")
    ward.tick()
    ward.wait(days=2)
    ward.act(1, "referred")
    ward.wait(days=1)
    assert [
        "words" in cli("report", "--date", f"2026-06-0{day}").stdout.partition("</style>")[2] for day in (1, 2, 4)
    ] == [False, True, False]
    assert "in the future" in cli("report", "--date", "2026-06-09", code=1).stderr


def test_two_daemons_write_one_report_a_night_and_missed_nights_are_made_up(ward, home):
    ward.wait(days=3)
    with capture_logs() as logged, ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: ward.daemon().keep_house(), range(3)))
    assert [entry["day"] for entry in logged if entry["event"] == "report_written"] == [
        f"2026-06-0{day}" for day in (2, 3, 4)
    ]
    written = list((home / "reports/2026-06-03").iterdir())
    assert {path.name for path in written} == {"service.html", "staff-1.html", "staff-2.html", "staff-3.html"}
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}


@pytest.mark.parametrize("start", [datetime(2027, 3, 27, 12, tzinfo=UTC), datetime(2026, 10, 24, 12, tzinfo=UTC)])
def test_daylight_saving_neither_skips_nor_repeats_a_night(clinic, start):
    clinic.configured(timezone=ZoneInfo("Europe/Berlin"), report_time=time(2, 30)).now = start
    with capture_logs() as logged:
        for _ in range(96):
            clinic.daemon().keep_house()
            clinic.wait(minutes=30)
    assert [entry["day"][-2:] for entry in logged] == [str(start.day + n) for n in range(3)]


@pytest.mark.parametrize(("people", "language"), [(0, "en"), (3, "zh"), (500, "en")])
def test_the_report_fits_its_screen_and_asks_for_nothing(cli, browser, spelled_out_scores, tmp_path, people, language):
    roster, posts, now = (
        ["user,reddit,consent_date,consent_ref,consent_from"],
        ["account,id,time,text"],
        datetime.now(UTC),
    )
    for n in range(people or 1):
        roster.append(f"<b>青禾{n}{'x' * 80},user{n},2026-01-01,form,")
        posts.append(
            f"user{n},1,{now:%F %T},s={0.9 * bool(people)} <script>alert(1)</script><!--/user--> 花{'w' * 300}"
        )
    for name, rows in (("users import", roster), ("ingest", posts)):
        (path := tmp_path / "rows.csv").write_text("\n".join(rows))
        cli(*name.split(), path)
    cli("run", "--once")
    cli("report", "--language", language, "--output", written := tmp_path / "report.html")
    for viewport in (PHONE, DESKTOP):
        with tab(browser, viewport) as (page, asked):
            page.goto(written.as_uri(), timeout=180_000)
            assert (fits(page), asked, page.locator("article").count()) == (True, [written.as_uri()], people)
            assert page.locator("script, h3 b").count() == 0
            assert page.locator("h1").inner_text().startswith("每夜报告" if language == "zh" else "Nightly report")


def test_status_misses_the_report_even_if_none_was_ever_written(clinic, home):
    def report_is_ok():
        return {check.check: check.ok for check in health.checks(clinic.database, clinic.settings, clinic.now)}[
            "report"
        ]

    home.mkdir(exist_ok=True)
    (home / "reports").write_text("in the folder's way")
    for expected in (True, False):
        with pytest.raises(InputError, match="Cannot create"):
            clinic.daemon().keep_house()
        assert report_is_ok() is expected
        clinic.wait(days=3)


def test_all_that_case_workers_read_has_its_chinese():
    sources = [
        *(ROOT / "monitor").rglob("*.html"),
        *(ROOT / "monitor/web").glob("*.py"),
        ROOT / "monitor/notify/messages.py",
    ]
    used = {
        text
        for path in sources
        for text in re.findall(r'(?:\b_\(\s*|problem ?= ?)"([^"]+)"[,)\n]', path.read_text(encoding="utf-8"))
    }
    used |= {*coverage.STATES, *casework.ACTIONS, *chart.EMOTIONS, *messages.REASONS.values()}
    assert len(used) > 120
    assert used - set(words.chinese()) == set()
    fields = re.compile(r"\{\w+\}").findall
    assert [text for text, chinese in words.chinese().items() if set(fields(text)) != set(fields(chinese))] == []


def test_the_report_shows_priorities_plans_and_self_harm(ward, cli):
    ward.ingest("s=0.4 a=0.9", ward.post("h=0.6", "elm"))
    ward.run()
    html = cli("report").stdout
    assert re.findall(r"<b>(\d)</b>for ([\w-]+) review", html) == [("1", "urgent"), ("1", "same-day"), ("0", "routine")]
    assert html.index("Signs of a plan or an act") < html.index("Signs of self-harm")


def test_the_on_call_report_has_the_alerts_that_were_escalated(ward, cli):
    ward.ingest("s=0.9")
    ward.tick()
    assert "Alert 1" not in cli("report", "--case-worker", "sam").stdout
    ward.tick(minutes=16)
    assert "Alert 1" in cli("report", "--case-worker", "sam").stdout


def test_a_report_does_not_claim_that_withheld_text_was_deleted(ward, cli):
    ward.ingest("s=0.9 marigold")
    ward.tick()
    path = report.keep(ward.database, ward.settings, report.Edition(ward.now.date(), "en"), None, ward.now)
    assert "marigold" in path.read_text()
    cli("users", "withdraw", "ash")
    assert ward.texts() == ["s=0.9 marigold"]
    for html in (path.read_text(), cli("report").stdout):
        assert ("marigold" in html, "no longer held" in html, "or consent was withdrawn" in html) == (
            False,
            False,
            True,
        )


def test_a_report_has_the_open_alerts_that_a_fast_clock_dated(ward, cli):
    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    ward.wait(days=20)
    ward.run()
    ward.act(2, "referred", "lin")
    ward.wait(days=-20)
    assert re.findall(r">(ash|elm)<", section(cli("report").stdout, "Who needs")) == ["ash"]
