"""Routing, escalation, the digest and delivery, against real servers."""

import base64
import hmac
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import free_port
from support import lines

from monitor.store import tables


def test_an_urgent_alert_goes_down_the_chain_and_the_last_contact_repeats(ward, hooks, cli):
    cli("staff", "edit", "morgan", "--backup", "lin")
    ward.ingest("s=0.9")
    ward.tick()
    assert hooks.take() == [("morgan", "alerts", [(1, "new")])]
    ward.tick(minutes=14)
    assert hooks.take() == []
    for minutes, name in ((1, "lin"), (15, "sam"), (15, "sam")):
        assert ward.tick(minutes=minutes)[0].holder == name
        assert hooks.take() == [(name, "alerts", [(1, "escalated")])]
    ward.act(1, "acknowledged", "sam")
    ward.tick(minutes=30)
    assert hooks.take() == []


def test_new_evidence_does_not_put_off_an_escalation(ward, hooks):
    ward.ingest("s=0.9")
    ward.tick()
    ward.ingest("s=0.8")
    ward.tick(minutes=10)
    assert hooks.take() == [("morgan", "alerts", [(1, "new")])] * 2
    ward.tick(minutes=5)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")])]


@pytest.mark.parametrize("case_worker", [None, "someone who left"])
def test_an_unassigned_users_alert_goes_to_the_on_call_contact(ward, hooks, case_worker):
    ward.edit(case_worker=case_worker)
    ward.ingest("s=0.9")
    ward.tick()
    assert hooks.take() == [("sam", "alerts", [(1, "new")])]


def test_cover_stands_in_until_the_last_day_away(ward, hooks, cli):
    assert "needs cover" in cli("staff", "edit", "morgan", "--away-until", "2026-06-02", code=1).stderr
    cli("staff", "edit", "morgan", "--away-until", "2026-06-02", "--cover", "lin")
    assert lines(cli("staff", "list", "--format", "jsonl").stdout)[1]["away_until"] == "2026-06-02"
    hand_over = [("lin", "alerts", [(1, "handed over")]), ("morgan", "alerts", [(1, "assigned")])]
    for hours, name, expected in ((35, "lin", [("lin", "alerts", [(1, "new")])]), (1, "morgan", hand_over)):
        ward.ingest("s=0.9")
        ward.tick(hours=hours)
        assert hooks.take("alerts") == expected
        ward.act(1, "acknowledged", name)


def test_a_moved_case_load_tells_its_new_holder(ward, hooks, cli):
    ward.ingest("s=0.9")
    ward.tick()
    hooks.take()
    assert "--move-to" in cli("staff", "remove", "morgan", code=1).stderr
    cli("staff", "remove", "morgan", "--move-to", "lin")
    assert ward.tick()[0].case_worker == "lin"
    assert hooks.take() == [("lin", "alerts", [(1, "new")])]


def test_the_last_on_call_contact_cannot_go(ward, cli):
    for command in (["remove", "sam"], ["edit", "sam", "--no-on-call"], ["edit", "sam", "--webhook", ""]):
        assert "no on-call contact" in cli("staff", *command, code=1).stderr


def test_the_daemon_does_not_start_with_nobody_to_tell(cli):
    assert "nobody to tell" in cli("run", code=1).stderr


def test_an_alert_that_opened_before_there_was_any_staff_is_still_sent(clinic, hooks):
    clinic.enrol()
    clinic.ingest("s=0.9")
    clinic.tick()
    clinic.hire("sam", f"{hooks.url}/sam", on_call=True)
    clinic.tick()
    assert hooks.take() == [("sam", "alerts", [(1, "new")])]


def test_alerts_that_open_together_share_a_message_and_still_escalate(ward, hooks):
    users = [f"user{n}" for n in range(20)]
    for user in users:
        ward.enrol(user, case_worker="morgan")
    ward.ingest(*(ward.post("s=0.9", user) for user in users))
    while lease := ward.lease(3):
        ward.complete(lease)
        ward.daemon().assess()
    ward.tick()
    assert "20 in all, 20 of them urgent" in json.loads(hooks.requests[0][2])["text"]
    assert hooks.take() == [("morgan", "alerts", [(n, "new") for n in range(1, 21)])]
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(n, "escalated") for n in range(1, 21)])]


def test_a_long_backlog_holds_an_urgent_alert_for_a_minute_at_most(ward, hooks):
    ward.ingest("s=0.9", ward.post("still waiting", days=9))
    ward.complete(ward.lease(1))
    for seconds, expected in ((0, []), (60, [("morgan", "alerts", [(1, "new")])])):
        ward.wait(seconds=seconds)
        ward.daemon().assess()
        ward.daemon().deliver()
        assert hooks.take() == expected


def test_depression_and_late_finds_wait_for_the_digest_and_then_go_further(ward, hooks):
    ward.ingest(*["d=0.9"] * 5, ward.post("s=0.9", days=60), ward.post("fine", "elm"))
    ward.tick()
    ward.tick(hours=19)
    assert hooks.take() == []
    for _ in range(2):
        ward.tick(hours=1)
    both = [(1, "waiting"), (2, "waiting")]
    assert hooks.take() == [("morgan", "digest", both)]
    ward.tick(days=3)
    assert hooks.take() == [("morgan", "digest", both), ("sam", "digest", both)]


def test_an_acknowledged_alert_is_chased_daily_until_it_has_an_outcome(ward, hooks):
    ward.ingest("s=0.9", ward.post("fine", "elm"))
    ward.tick()
    ward.act(1, "acknowledged")
    ward.act(1, "could not reach")
    hooks.take()
    for _ in range(2):
        ward.tick(days=1)
        assert hooks.take() == [("morgan", "digest", [(1, "unfinished")])]
    ward.act(1, "referred")
    ward.tick(days=1)
    assert hooks.take() == []


def test_a_webhook_is_signed_and_names_nobody(ward, hooks, cli):
    secret = cli("staff", "edit", "morgan", "--webhook", f"{hooks.url}/morgan").stdout.rpartition("whsec_")[2]
    ward.ingest("s=0.9 private words")
    ward.tick()
    ((_, headers, body),) = hooks.requests
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(base64.b64decode(secret), signed, "sha256")).decode()
    )
    link = "http://127.0.0.1:8350/alerts/1"
    assert json.loads(body)["alerts"] == [{"alert": 1, "priority": "urgent", "reason": "new", "link": link}]
    assert not [word for word in (b"ash", b"private", b"suicide") if word in body]
    assert hooks.url not in ward.everything()


def test_a_webhook_that_is_down_gets_the_message_later_under_the_same_id(ward, hooks, cli):
    hooks.down |= {"morgan", "sam"}
    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    assert "Messages to morgan, sam failed" in cli("run", "--once", code=1).stderr
    assert hooks.take("alerts") == [("lin", "alerts", [(2, "new")])]
    ward.act(2, "acknowledged", "lin")
    stuck = {row.id for row in ward.rows(tables.outbox) if not row.delivered_at and row.message["kind"] == "alerts"}
    for _ in range(8):
        ward.tick(minutes=15)
    assert "to morgan failing" in cli("status", code=1).stdout
    hooks.down.clear()
    ward.tick(minutes=5)
    assert stuck < {headers["webhook-id"] for _, headers, _ in hooks.requests}
    assert hooks.take("alerts") == [("morgan", "alerts", [(1, "new")]), ("sam", "alerts", [(1, "escalated")])]


def test_mail_is_retried_without_repeating_the_channel_that_worked(ward, hooks, mailbox, cli):
    cli("staff", "edit", "morgan", "--language", "zh", "--channel", "-", typed=mailbox.url)
    mailbox.refusing = True
    ward.ingest("s=0.9")
    ward.tick()
    mailbox.refusing = False
    ward.tick(seconds=5)
    ward.tick(minutes=5)
    (mail,) = mailbox.mail
    assert mail["subject"] == "monitor: 需要紧急查看"
    assert "http://127.0.0.1:8350/alerts/1" in mail.get_body(("plain",)).get_content()
    assert len(hooks.take()) == 1


def test_two_daemons_send_each_message_once(ward, hooks):
    ward.ingest("s=0.9", ward.post("s=0.9", "elm"))
    ward.score()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: (ward.daemon().assess(), ward.daemon().deliver()), range(4)))
    assert sorted(name for name, *_ in hooks.take()) == ["lin", "morgan"]


def test_staff_test_says_which_channel_failed_without_its_password(cli, mailbox):
    dead = f"json://user:hunter2@127.0.0.1:{free_port()}/"
    cli("staff", "add", "morgan", "--channel", mailbox.url, "--channel", dead)
    result = cli("staff", "test", "Morgan", code=1)
    assert result.stdout == "mailto: sent\njson: it did not answer, or refused the message\n"
    assert ("hunter2" in result.output + cli("staff", "list").stdout, len(mailbox.mail)) == (False, 1)


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "workflows://host.example:443/abc/def",
        "wecombot://abc",
        "dingtalk://abc",
        "feishu://abc",
    ],
)
def test_the_chat_services_addresses_are_accepted(cli, url):
    cli("staff", "add", "lin", "--channel", url)
    assert url.partition(":")[0] in cli("staff", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add lin --channel lin@clinic.example", "not an address that Apprise knows"),
        ("add lin --webhook http://clinic.example/hook", "must start with https://"),
        ("add MORGAN", "on the staff already"),
        ("add lin --backup nobody", "No staff member is called 'nobody'"),
        ("edit morgan --cover morgan", "cannot stand in for themselves"),
        ("test morgan", "has no channel"),
    ],
)
def test_a_wrong_staff_command_changes_nothing(cli, arguments, message):
    cli("staff", "add", "morgan")
    before = cli("staff", "list").stdout
    assert message in cli("staff", *arguments.split(), code=1).stderr
    assert cli("staff", "list").stdout == before


def test_the_operator_hears_of_a_suspended_account_once_and_gets_a_daily_word(ward, hooks, reddit):
    def told(**after):
        ward.configured().collect("reddit", **after)
        ward.tick()
        ward.daemon().watch()
        ward.daemon().deliver()
        found = [json.loads(body) for name, _, body in hooks.requests if name == "sam"]
        hooks.take()
        return [(one["kind"], [line.partition(".")[0] for line in one["lines"]]) for one in found]

    for user in ("ash", "elm"):
        reddit.add(user, "words", ward.now)
    assert told() == [("well", [])]
    reddit.faults["/user/ash"] = (403, {})
    assert told(minutes=15) == [("trouble", ["coverage: 1 unavailable, 1 collecting"])]
    assert told(hours=1) == []
    reddit.faults.clear()
    assert told(days=1) == [("well", [])]


def test_the_last_contacts_reminders_come_together(ward, hooks):
    for n in range(3):
        ward.enrol(f"user{n}", case_worker="morgan")
        ward.ingest(ward.post("s=0.9", f"user{n}"))
        ward.tick(minutes=2)
    for _ in range(20):
        ward.tick(minutes=1)
    hooks.take()
    for _ in range(15):
        ward.tick(minutes=1)
    assert hooks.take() == [("sam", "alerts", [(n, "escalated") for n in (1, 2, 3)])]


def test_whoever_inherits_an_urgent_alert_must_acknowledge_it_and_an_old_roster_undoes_no_move(
    ward, hooks, cli, tmp_path
):
    ward.ingest("s=0.9")
    ward.tick()
    ward.act(1, "acknowledged")
    hooks.take()
    cli("staff", "edit", "morgan", "--move-to", "lin")
    (path := tmp_path / "people.csv").write_text(
        "user,reddit,consent_date,consent_ref,case_worker\nash,ash,2026-01-01,form,Morgan"
    )
    assert "1 unchanged" in cli("users", "import", path).stdout
    assert [(alert.state, alert.case_worker) for alert in ward.tick()] == [("open", "lin")]
    assert hooks.take() == [("lin", "alerts", [(1, "new")])]


def test_alerts_escalate_while_the_broker_is_down(ward, hooks, cli, configure):
    ward.ingest("s=0.9")
    ward.tick()
    hooks.take()
    ward.wait(minutes=15)
    configure(broker_url=f"redis://127.0.0.1:{free_port()}/0")
    assert "Cannot use the broker" in cli("run", "--once", code=1).stderr
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")]), ("sam", "trouble", [])]
