"""Authorising and collecting on Weibo, over HTTP."""

import threading
from datetime import timedelta

import pytest
from support import lines

from monitor.collect import authorise
from monitor.errors import InputError
from monitor.store import clock_guard, tables

ASH, ELM = "9900000007", "9900000008"


def enrol(clinic, user, uid):
    clinic.enrol(user, reddit=None, weibo=uid)
    authorise.accept(clinic.database, clinic.settings, user, f"code-{uid}", clinic.now)


@pytest.fixture
def clinic(clinic, weibo):
    enrol(clinic.configured(), "ash", ASH)
    return clinic


def test_the_command_gives_a_link_and_takes_its_answer(cli, settings, weibo, home):
    cli("users", "add", "ash", "--weibo", ASH, "--consent-date", "2026-01-01", "--consent-ref", "form")
    (listed,) = lines(cli("users", "authorize", "--format", "jsonl").stdout)
    assert listed["link"] in cli("users", "authorize", "ash").stdout
    state = listed["link"].rpartition("state=")[2]
    assert "not the enrolled" in cli("users", "authorize", "ash", "--code", f"code-{ELM}", code=1).stderr
    assert "works once" in cli("users", "authorize", "ash", "--code", "stale", code=1).stderr
    assert "another person's" in cli("users", "authorize", "ash", "--code", f"/?state=x&code=code-{ASH}", code=1).stderr
    cli("users", "authorize", "ash", "--code", f"https://clinic.example/weibo/callback?state={state}&code=code-{ASH}")
    assert cli("users", "authorize", "--format", "jsonl").stdout == ""
    assert "Reddit is skipped" in cli("ingest").stderr
    assert weibo.calls[-1][1]["access_token"] == f"token-{ASH}"


def test_a_token_is_useless_without_the_key(clinic, cli, home):
    assert "token-" not in clinic.rows(tables.accounts)[0].token
    assert (home / "secret.key").stat().st_mode & 0o777 == 0o600
    (home / "secret.key").unlink()
    assert "another key" in cli("users", "authorize", "ash", "--code", f"code-{ASH}", code=1).stderr
    cli("db", "forget-key", "--yes")
    assert clinic.coverage() == "authorisation expired"
    cli("users", "authorize", "ash", "--code", f"code-{ASH}")


def test_only_own_words_are_stored_and_a_cut_post_is_made_whole(clinic, weibo):
    weibo.add(ASH, "我的话//@别人:别人的话", clinic.ago(hours=1), retweeted_status={"text": "原文"})
    weibo.add(ASH, "转发微博", clinic.ago(hours=2), retweeted_status={"text": "原文"})
    long = weibo.add(ASH, "写到一半...全文： http://m.weibo.cn/1/2", clinic.ago(hours=3), isLongText=True)
    clinic.collect("weibo")
    assert [(post.text, post.truncated) for post in clinic.rows(tables.posts)] == [
        ("我的话", False),
        ("", False),
        ("写到一半", True),
    ]
    long["longText"] = {"longTextContent": "写到一半，写完了"}
    assert clinic.collect("weibo", minutes=15).stored == {"updated": 1, "known": 2}


@pytest.mark.parametrize(
    ("fresh", "pinned", "state"),
    [(4, False, "collecting"), (5, False, "possible gap"), (2, True, "collecting"), (3, True, "possible gap")],
)
def test_a_page_without_overlap_is_a_possible_gap(clinic, weibo, fresh, pinned, state):
    for days in (9, 10):
        weibo.add(ASH, "置顶", clinic.ago(days=days), top=pinned)
    weibo.add(ASH, "旧的", clinic.ago(hours=1))
    clinic.collect("weibo")
    for n in range(fresh):
        weibo.add(ASH, "新的", clinic.now + timedelta(minutes=n + 1))
    assert clinic.collect("weibo", minutes=15).stored["new"] == fresh
    assert clinic.coverage() == state


def test_the_daily_quota_is_spread_over_the_day_and_never_passed(clinic, weibo):
    clinic.configured(weibo_calls_per_day=4, collect_minutes=1)  # it is 20:00 in Beijing
    for _ in range(23):
        clinic.collect("weibo", minutes=10)
    assert 55 <= clinic.user().accounts[0].interval_minutes <= 60
    clinic.collector("weibo").round(None, None)
    assert [path for path, _ in weibo.calls].count("/2/statuses/user_timeline.json") == 4


def test_a_token_is_flagged_a_week_before_it_expires_and_not_used_after(clinic, weibo):
    def due():
        return [link.user for link in authorise.invitations(clinic.database, clinic.settings, None, clinic.now)]

    clinic.wait(days=22)
    assert due() == []
    clinic.wait(days=1)
    assert due() == ["ash"]
    weibo.calls.clear()
    clinic.collect("weibo", days=7)
    assert (weibo.calls, clinic.coverage()) == ([], "authorisation expired")


@pytest.mark.parametrize(
    ("reply", "state", "again"),
    [
        ((403, {"error_code": 21327}), "authorisation expired", False),
        ((200, {"error_code": "21319"}), "authorisation expired", False),
        ((400, {"error_code": "20003"}), "unavailable", True),
        ((403, {"error_code": 10023}), "collecting", True),
        ((503, {"error_code": 10002}), "collecting", True),
        ((502, b"<html>"), "collecting", True),
        ((404, b""), "collecting", True),
        ((200, b""), "collecting", True),
        ((200, b'{"statuses": [{'), "collecting", True),
        ((200, {"statuses": []}), "nothing visible", True),
        ((200, {"statuses": [7, {"idstr": "x", "text": "?"}]}), "possible gap", True),
    ],
    ids=str,
)
def test_one_accounts_setback_is_its_own(clinic, weibo, reply, state, again):
    enrol(clinic, "elm", ELM)
    weibo.add(ASH, "早", clinic.ago(hours=1))
    clinic.collect("weibo")
    weibo.faults[ASH] = reply
    weibo.add(ELM, "晚", clinic.now)
    clinic.collect("weibo", minutes=15)
    assert (clinic.coverage(), clinic.texts()) == (state, ["早", "晚"])
    weibo.calls.clear()
    clinic.collect("weibo", hours=1)
    assert (ASH in [fields["uid"] for _, fields in weibo.calls]) == again


@pytest.mark.parametrize("reply", [(403, {"error_code": 10022}), (403, {"error_code": 10005}), (429, b"")], ids=str)
def test_some_errors_pause_everyone(clinic, weibo, reply):
    weibo.faults[ASH] = reply
    assert clinic.collect("weibo").problems()
    enrol(clinic, "elm", ELM)
    weibo.faults.clear()
    weibo.calls.clear()
    clinic.collect("weibo", minutes=9)
    assert not weibo.calls
    clinic.collect("weibo", hours=1)
    assert len(weibo.calls) == 2


@pytest.mark.parametrize("code", [10006, 21321, 10005])
def test_no_account_starves_the_rest(clinic, weibo, monkeypatch, code):
    """The failing account has an open alert, and so would be claimed first after each pause."""
    monkeypatch.setattr("monitor.collect.collector.LANES", 1)
    weibo.add(ASH, "s=0.9", clinic.ago(hours=1))
    clinic.collect("weibo")
    assert clinic.run()
    enrol(clinic, "elm", ELM)
    weibo.faults[ASH] = (403, {"error_code": code})
    weibo.add(ELM, "晚", clinic.now)
    for _ in range(3 if code == 10005 else 1):
        clinic.collect("weibo", minutes=61)
    assert clinic.texts() == ["s=0.9", "晚"]
    assert code == 10005 or clinic.coverage() == "unavailable"


def test_an_unexpected_exception_costs_only_its_account(clinic, weibo, monkeypatch):
    enrol(clinic, "elm", ELM)
    monkeypatch.setattr("monitor.sources.weibo_api.WeiboClient.timeline", lambda _, uid, _token: {ELM: []}[uid])
    assert clinic.collect("weibo").problems() == ["ash, weibo: polling failed with KeyError. Please report it"]
    assert clinic.user("elm").accounts[0].succeeded_at == clinic.now


@pytest.mark.parametrize("error", [timedelta(hours=8), timedelta(days=365)], ids=str)
@pytest.mark.parametrize("fault", [None, (403, {"error_code": 10022}), (403, {"error_code": 10023})], ids=str)
def test_collection_goes_on_once_a_fast_clock_is_corrected(clinic, weibo, error, fault):
    with clinic.database.write() as connection:
        clock_guard.record_run(connection, clinic.now)
    clinic.configured(weibo_calls_per_minute=1).now += error
    weibo.faults[ASH] = fault
    clinic.collect("weibo")
    weibo.faults.clear()
    clinic.now -= error
    weibo.add(ASH, "早", clinic.now)
    clinic.collect("weibo", minutes=1)
    assert (clinic.texts(), clinic.coverage()) == (["早"], "collecting")


def test_the_last_poll_comes_just_before_consent_ends(clinic, weibo):
    clinic.edit(consent_until=clinic.now.date())
    clinic.collect("weibo", hours=11, minutes=50)
    weibo.add(ASH, "晚", clinic.now + timedelta(minutes=5))
    assert clinic.collect("weibo", minutes=8).stored == {"new": 1}


def test_a_timeout_names_no_token(clinic, weibo):
    release = threading.Event()
    weibo.faults[ASH] = lambda _: not release.wait(60)
    assert clinic.configured(request_seconds=1).collect("weibo").problems() == ["ash, weibo: no answer (ReadTimeout)"]
    release.set()


def test_a_link_works_once_and_not_forever(clinic):
    def state():
        return authorise.invitations(clinic.database, clinic.settings, "ash", clinic.now)[0].link.rpartition("=")[2]

    def answer(state):
        return authorise.accept_callback(clinic.database, clinic.settings, state, f"code-{ASH}", clinic.now)

    used = state()
    assert answer(used) == clinic.now + timedelta(days=30)
    old = state()
    clinic.wait(days=15)
    for refused in (used, old, "", "\x00"):
        with pytest.raises(InputError, match="unknown, used or too old"):
            answer(refused)
