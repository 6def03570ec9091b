"""A signed-in case worker's pages. Each query is bounded by their reach."""

import base64
import re
import tempfile
from contextlib import nullcontext
from datetime import date
from hashlib import sha256

from flask import Blueprint, Response, abort, flash, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue
from flask_login import login_required
from sqlalchemy import Connection

from monitor.alerts import casework, export, workbook
from monitor.coverage import coverage
from monitor.errors import InputError
from monitor.notify import rota as rotas
from monitor.notify import unscored
from monitor.notify.overdue import is_overdue
from monitor.reports import archive, chart
from monitor.store import alert_search, duties, overview, post_notices
from monitor.store.alert_search import Search
from monitor.store.alerts import OUTCOMES
from monitor.store.history import User
from monitor.web.site import actor, page, site, visitor

NUMBER = "<int(min=1, max=2147483647):number>"
DONE = {
    casework.ACKNOWLEDGED: "Acknowledged. Nobody else will be called about it.",
    casework.NOTED: "The note is saved.",
    casework.UNREACHED: "Recorded. The alert stays open.",
}

cases = Blueprint("cases", __name__)


@cases.before_request
@login_required  # type: ignore[untyped-decorator]
def _signed_in() -> None:
    """Holds for every page here."""


@cases.get("/")
def queue() -> str:
    reach, settings, now = visitor().reach, site().settings, site().clock()
    with site().database.read() as connection:
        alerts = list(alert_search.find(connection, Search(states=("open", "acknowledged"), reach=reach), bare=True))
        notices = duties.of_erased(connection, reach)
        unscored_notices = _list_post_notices(connection)
    late = {alert.id for alert in alerts if is_overdue(alert, settings, now)}
    return page("queue.html", alerts=alerts, notices=notices, post_notices=unscored_notices, late=late)


def _list_post_notices(connection: Connection) -> list[post_notices.PostNotice]:
    rota = rotas.load(connection, site().clock())
    return unscored.list_visible_notices(connection, rota, visitor().member.id, site().settings)


@cases.post("/unscored")
def acknowledge_unscored() -> ResponseReturnValue:
    """Acknowledge the notice only if its count is still the one that the page showed."""
    form = request.form
    shown = (form.get("user", type=int), form.get("reason"), form.get("count", type=int))
    with site().database.write() as connection:
        notices = (one for one in _list_post_notices(connection) if (one.user_id, one.reason, one.post_count) == shown)
        unscored.acknowledge_notices(connection, notices, actor())
    return redirect(url_for(".queue"), 303)


def _notice(number: int) -> duties.Duty | None:
    with site().database.read() as connection:
        return next((duty for duty in duties.of_erased(connection, visitor().reach) if duty.alert == number), None)


def _alert_page(number: int, **values: object) -> str:
    here = site()
    if notice := _notice(number):
        return page("notice.html", notice=notice)
    try:
        alert = casework.view(here.database, number, actor(), visitor().reach)
    except InputError:
        abort(404)
    with here.database.read() as connection:
        wanted = [(User(alert.user_id, alert.user, alert.cohort), alert.risk)]
        (drawn,) = chart.charts(connection, wanted, here.clock(), here.settings.timezone)
        unscored_counts = post_notices.count_posts(connection, alert.user_id)
        seen = [
            coverage(one, here.settings, here.clock())
            for one in overview.sights(connection, here.clock(), user=alert.user)
        ]
    shown = {
        "unread_count": unscored_counts.get("paused", 0) + unscored_counts.get("withdrawn", 0),
        "alert": alert,
        "chart": drawn,
        "coverage": (seen or abort(404))[0],
        "procedure": here.settings.crisis_procedure,
    }
    defaults = {"outcomes": OUTCOMES, "note": "", "chosen": None, "seen": alert.reviewed_version or alert.version}
    return page("alert.html", None, **shown | defaults | values)


@cases.get(f"/alerts/{NUMBER}")
def alert(number: int) -> str:
    return _alert_page(number)


@cases.post(f"/alerts/{NUMBER}")
def act(number: int) -> ResponseReturnValue:
    with site().database.read() as connection:
        mine = list(alert_search.find(connection, Search(alert_ids=[number], reach=visitor().reach), bare=True))
    if not (mine or _notice(number)):
        abort(404)
    form = request.form
    action, seen = (
        form.get("outcome" if form.get("action") == "resolve" else "action"),
        form.get("version", 1, int) or 1,
    )
    kept = {"note": form.get("note", ""), "chosen": form.get("outcome")}
    if action not in casework.ACTIONS:
        return _alert_page(number, problem="Choose an outcome.", seen=seen, **kept), 400
    if mine and mine[0].notice and mine[0].notice != form.get("notice"):
        return _alert_page(
            number, problem="Nothing was saved: consent has changed. Read the notice first.", **kept
        ), 409
    try:
        casework.act(site().database, number, action, actor(), kept["note"] or "", seen)
    except casework.NewEvidence:
        return _alert_page(
            number, problem="Nothing was saved: new evidence has arrived. Read it, then try again.", seen=seen, **kept
        ), 409
    except casework.Overtaken:
        return _alert_page(number, problem="Nothing was saved: someone else acted first. See the history.", **kept), 409
    except InputError:
        return _alert_page(number, problem="Write a note of up to 10,000 characters.", seen=seen, **kept), 400
    flash(DONE.get(action, "Resolved."))
    return redirect(url_for(".alert", number=number) if mine and action not in OUTCOMES else url_for(".queue"), 303)


def _my_people() -> list[overview.Overview]:
    with site().database.read() as connection:
        return list(overview.overviews(connection, site().clock(), case_workers=visitor().reach.case_workers))


@cases.get("/people")
def people() -> str:
    listed = [(user, coverage(user, site().settings, site().clock())) for user in _my_people()]
    return page("people.html", people=sorted(listed, key=lambda seen: not seen[1].is_poor))


@cases.get("/reports")
def reports() -> str:
    settings = site().settings
    return page(
        "reports.html",
        days=[day for day in archive.days(settings) if archive.path(settings, day, visitor().member.id).exists()],
    )


@cases.get("/reports/<day>")
def report(day: str) -> Response:
    try:
        html = archive.path(site().settings, date.fromisoformat(day), visitor().member.id).read_text(encoding="utf-8")
    except ValueError, FileNotFoundError:
        abort(404)
    with site().database.read() as connection:
        user_ids = {alert.user_id for alert in alert_search.find(connection, Search(reach=visitor().reach), bare=True)}
        user_ids |= {notice.user_id for notice in _list_post_notices(connection)}
    html = archive.keeping(archive.current(site().database, html), "user", user_ids | {one.id for one in _my_people()})
    archive.record_reading(site().database, archive.marked(html, "user"), actor(), "viewed a report", day)
    styles = (
        base64.b64encode(sha256(style.encode()).digest()).decode()
        for style in re.findall("<style>(.*?)</style>", html, re.S)
    )
    policy = f"default-src 'none'; img-src data:; frame-ancestors 'none'; style-src 'sha256-{next(styles, '')}'"
    return Response(html, headers={"Content-Security-Policy": policy})


@cases.get("/export.xlsx")
def spreadsheet() -> Response:
    scratch = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    export.export(site().database, Search(reach=visitor().reach), actor(), nullcontext(scratch), workbook.write)
    scratch.seek(0)
    return send_file(scratch, as_attachment=True, download_name=f"alerts-{site().clock():%Y-%m-%d}.xlsx")
