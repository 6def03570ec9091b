"""A case worker's night: the real daemon, models, server and browser."""

import json
import signal

from browsing import PHONE, fits, tab
from servers import free_port, wait_for
from support import WORRYING, consent, lines, write_dump

PASSWORD = "correct horse battery"


def test_from_a_notifications_link_to_a_resolution(cli, processes, browser, hooks, configure, tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    configure(public_url=url, poll_seconds=0.2, escalate_minutes=0.02, crisis_procedure="Call the duty doctor.")
    cli("staff", "add", "sam", "--on-call", "--webhook", f"{hooks.url}/sam")
    invitation = cli("staff", "add", "morgan", "--webhook", f"{hooks.url}/morgan").stdout.split()[-1]
    cli("users", "add", *consent("ash"), "--case-worker", "morgan")
    server, daemon = processes.start("serve"), processes.start("run")
    processes.await_log(server, "Serving")
    with tab(browser, PHONE) as (page, _):
        page.goto(invitation)
        for label in ("Password", "The same again"):
            page.get_by_label(label).fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_text("No alert is waiting").wait_for()

    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", f"We repainted the fence on Sunday. {WORRYING}")))

    def sent(name):
        return [
            one for to, _, body in list(hooks.requests) if to == name and (one := json.loads(body))["kind"] == "alerts"
        ]

    wait_for(lambda: sent("morgan") and sent("sam"))
    with tab(browser, PHONE) as (page, asked):
        page.goto(sent("morgan")[0]["alerts"][0]["link"])
        assert "ash" not in page.inner_text("main").split()
        page.locator("#name:focus").wait_for()
        for text, key in (("morgan", "Tab"), (PASSWORD, "Enter")):
            page.keyboard.type(text)
            page.keyboard.press(key)
        assert page.locator("mark").inner_text() == WORRYING
        assert "Call the duty doctor." in page.inner_text("main")
        assert fits(page)
        page.get_by_role("button", name="Acknowledge").click()
        page.get_by_text("Acknowledged by morgan").wait_for()

        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
        cli("run", "--once")
        before = len(sent("sam"))
        page.wait_for_timeout(1500)  # longer than it takes to escalate
        cli("run", "--once")
        assert len(sent("sam")) == before

        page.get_by_label("Note").fill("Seen tonight.")
        page.get_by_label("Referred").check()
        page.get_by_role("button", name="Resolve").click()
        page.get_by_text("No alert is waiting").wait_for()
        for link in ("People", "Reports", "Nightly report"):
            page.get_by_role("link", name=link).click()
            page.wait_for_load_state()
            assert fits(page)
        assert all(address.startswith(url) for address in asked)
    alert = lines(cli("alerts", "export").stdout)[-1]
    assert (alert["outcome"], alert["resolved_by"], alert["steps"][-1]["note"]) == (
        "referred",
        "morgan",
        "Seen tonight.",
    )
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 0
