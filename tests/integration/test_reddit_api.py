"""The Reddit collector, through PRAW and HTTP."""

import threading
from contextlib import closing
from datetime import date, timedelta
from importlib.metadata import version

import pytest
from servers import wait_for

from monitor.sources.post import Post, Reason


@pytest.fixture
def clinic(clinic, reddit):
    clinic.configured().enrol()
    return clinic


def listings(reddit):
    return [path for path, _ in reddit.calls if path.startswith("/user")]


def test_a_backfill_pages_through_posts_and_comments_and_then_one_call_is_enough(clinic, reddit):
    for n in range(250):
        reddit.add("Ash", f"comment {n}", clinic.ago(hours=n + 1))
    reddit.add("Ash", "&gt; is typed so", clinic.ago(days=3), "t3", selftext="and 5 < 6")
    reddit.add("Ash", "before consent", clinic.ago(days=400))
    assert clinic.collect("reddit").stored == {"new": 251}
    assert "&gt; is typed so\n\nand 5 < 6" in clinic.texts()
    assert {agent.split(" prawcore")[0].split(" PRAW")[0] for agent in reddit.agents} == {
        f"python:monitor:{version('monitor')} (by /u/clinic_zz)"
    }
    reddit.calls.clear()
    reddit.add("Ash", "fresh", clinic.now)
    assert not clinic.collect("reddit", minutes=14).stored
    assert clinic.collect("reddit", minutes=1).stored["new"] == 1
    assert listings(reddit) == ["/user/ash/overview"]
    assert (clinic.coverage(), clinic.user().accounts[0].interval_minutes) == ("collecting", 15)


def test_later_posts_arrive_when_the_newest_known_one_is_deleted(clinic, reddit):
    newest = reddit.add("ash", "first", clinic.ago(hours=1))
    clinic.collect("reddit")
    del reddit.items[newest["name"]]
    reddit.add("ash", "second", clinic.now)
    clinic.collect("reddit", minutes=15)
    assert clinic.texts() == ["first", "second"]


def test_paging_goes_on_when_its_anchor_is_deleted_meanwhile(clinic, reddit):
    for n in range(150):
        reddit.add("ash", f"comment {n}", clinic.ago(hours=n + 1))
    reddit.faults["/comments"] = lambda fields: fields.get("after") == "t1_k100" and not reddit.items.pop("t1_k100", 1)
    assert clinic.collect("reddit").stored["new"] == 150


def test_posts_arrive_behind_old_pinned_ones(clinic, reddit):
    for days in (50, 60):
        reddit.add("ash", "pinned", clinic.ago(days=days), "t3", pinned=True)
    clinic.collect("reddit")
    for n in range(130):
        reddit.add("ash", "fresh", clinic.now + timedelta(seconds=n))
    assert clinic.collect("reddit", minutes=15).stored["new"] == 130


def test_a_history_longer_than_a_listing_is_a_possible_gap(clinic, reddit):
    for n in range(1010):
        reddit.add("ash", "words", clinic.ago(minutes=n + 1))
    assert clinic.collect("reddit").stored["new"] == 1000
    assert clinic.coverage() == "possible gap"


def test_an_earlier_consent_from_is_backfilled(clinic, reddit):
    for n in range(120):
        reddit.add("ash", "words", clinic.ago(days=2 * n + 1))
    clinic.collect("reddit")
    clinic.edit(consent_from=date(2025, 1, 1))
    clinic.collect("reddit")
    assert len(clinic.texts()) == 120


@pytest.mark.parametrize("status", [403, 404])
def test_an_account_that_is_refused_is_unavailable_and_the_others_finish(clinic, reddit, status):
    clinic.enrol("elm")
    reddit.add("elm", "words", clinic.ago(hours=1))
    reddit.faults["/user/ash"] = (status, {"error": status})
    assert clinic.collect("reddit").dropped == {Reason.UNCOLLECTED: 1}
    assert (clinic.coverage("ash"), clinic.coverage("elm")) == ("unavailable", "collecting")


def test_a_hidden_profile_is_nothing_visible_and_is_read_back_once_it_opens(clinic, reddit):
    clinic.collect("reddit")
    assert (clinic.coverage(), clinic.user().suicide) == ("nothing visible", None)
    for n in range(150):
        reddit.add("ash", "words", clinic.ago(days=8, hours=n))
    assert clinic.collect("reddit", minutes=15).stored["new"] == 150
    assert clinic.coverage() == "quiet"


@pytest.mark.parametrize(
    "reply",
    [(500, {}), (503, b"<html>"), (200, b""), (200, b'{"data": {"chil'), (200, []), (200, {"data": {"children": [7]}})],
    ids=str,
)
def test_a_failing_account_backs_off_and_catches_up(clinic, reddit, reply):
    reddit.add("ash", "words", clinic.ago(hours=1))
    reddit.faults["/user"] = reply
    tried = [bool(clinic.collect("reddit", minutes=1).dropped) for _ in range(5)]
    assert (tried, clinic.coverage()) == ([True, True, False, True, False], "unavailable")
    reddit.faults.clear()
    clinic.collect("reddit", minutes=3)
    assert (clinic.texts(), clinic.coverage()) == (["words"], "collecting")


def test_a_slow_account_holds_up_no_other(clinic, reddit):
    clinic.enrol("elm")
    reddit.add("elm", "words", clinic.ago(hours=1))
    release = threading.Event()
    reddit.faults["/user/ash"] = lambda _: not release.wait(60)
    (collecting := threading.Thread(target=clinic.collect, args=["reddit"])).start()
    assert wait_for(clinic.texts) == ["words"]
    release.set()
    collecting.join()


def test_a_timeout_is_a_failure_of_that_account(clinic, reddit):
    release = threading.Event()
    reddit.faults["/user/ash"] = lambda _: not release.wait(60)
    assert clinic.configured(request_seconds=1).collect("reddit").problems() == ["ash, reddit: no answer (ReadTimeout)"]
    release.set()


def test_a_429_pauses_every_call_until_the_reset_and_loses_nothing(clinic, reddit):
    for n in range(150):
        reddit.add("ash", "words", clinic.ago(hours=n + 1))
    limit = (429, {}, {"x-ratelimit-used": "1000", "x-ratelimit-remaining": "0.0", "x-ratelimit-reset": "212"})
    reddit.faults["/comments"] = lambda fields: "after" in fields and limit
    assert clinic.collect("reddit").stored["new"] == 100
    reddit.faults.clear()
    reddit.calls.clear()
    assert "paused until" in clinic.collect("reddit", seconds=211).problems()[0]
    assert not reddit.calls
    assert clinic.collect("reddit", seconds=1).stored["new"] == 50


def test_an_expired_token_is_renewed(clinic, reddit):
    reddit.add("ash", "words", clinic.ago(hours=1))
    reddit.faults["/user"] = lambda _: reddit.faults.clear() or (401, {"error": 401})
    assert clinic.collect("reddit").stored == {"new": 1}
    assert [path for path, _ in reddit.calls].count("/api/v1/access_token") == 2


@pytest.mark.parametrize("reply", [(200, {"error": "invalid_grant"}), (401, {}), (403, {})], ids=str)
def test_refused_credentials_are_named_and_blame_no_account(clinic, reddit, reply):
    reddit.faults["/access_token"] = reply
    assert "reddit_client_secret" in clinic.collect("reddit").problems()[0]
    assert clinic.user().accounts[0].problem is None


@pytest.mark.filterwarnings("ignore:The praw.ini")
def test_a_praw_ini_cannot_redirect_the_calls(clinic, reddit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("praw.config.Config.CONFIG", None)
    (tmp_path / "praw.ini").write_text("[DEFAULT]\noauth_url=http://127.0.0.1:9\nusername=someone\npassword=else\n")
    reddit.add("ash", "words", clinic.ago(hours=1))
    assert clinic.collect("reddit").stored == {"new": 1}
    assert reddit.calls[0][1] == {"grant_type": "client_credentials"}


def test_people_with_open_alerts_go_first_when_the_quota_is_short(clinic, reddit):
    users = ["elm", "fir", "oak"]
    for user in users:
        clinic.enrol(user)
    for user in ["ash", *users]:
        reddit.add(user, "s=0.9" if user == "oak" else "words", clinic.ago(hours=1))
    clinic.collect("reddit")
    clinic.run()
    reddit.calls.clear()
    clinic.configured(reddit_calls_per_minute=1, collect_minutes=1).wait(minutes=15)
    with closing(clinic.collector("reddit")) as collector:
        collector.collect(by=clinic.now)
    assert listings(reddit)[0] == "/user/oak/overview"
    assert sorted(clinic.user(user).accounts[0].interval_minutes for user in ["ash", *users]) == [15, 16, 17, 18]


def test_no_call_is_made_once_consent_ends(clinic, reddit):
    reddit.add("ash", "words", clinic.ago(days=3), "t3")
    reddit.faults["/submitted"] = lambda _: clinic.edit(consent_until=date(2026, 5, 31))
    clinic.collect("reddit")
    clinic.collect("reddit", days=1)
    assert (listings(reddit), clinic.texts()) == (["/user/ash/submitted"], ["words"])


def test_the_daily_recheck_scores_an_edit_again(clinic, reddit):
    old = reddit.add("ash", "harmless", clinic.ago(days=20))
    for n in range(120):
        reddit.add("ash", "words", clinic.ago(days=1, hours=n))
    clinic.collect("reddit")
    assert clinic.run() == []
    old |= {"body": "s=0.9", "edited": clinic.now.timestamp()}
    assert not clinic.collect("reddit", hours=23).stored["updated"]
    assert clinic.collect("reddit", hours=1).stored["updated"] == 1
    assert [alert.risk for alert in clinic.run()] == ["suicide"]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"author": "[deleted]", "body": "[deleted]"}, "deleted"),
        ({"author": "[deleted]", "body": "[removed]"}, "removed"),
        ({"author": "[deleted]"}, "deleted"),
    ],
)
def test_a_deletion_erases_the_text_and_keeps_the_alert(clinic, reddit, change, why):
    record = reddit.add("ash", "s=0.9 private words", at := clinic.ago(hours=1))
    clinic.collect("reddit")
    (before,) = clinic.run()
    record |= change
    assert clinic.collect("reddit", days=1).erased == 1
    (alert,) = clinic.run()
    assert (alert.state, alert.score, alert.opened_utc) == ("open", 0.9, before.opened_utc)
    assert [(post.text, post.erased, post.created_utc) for post in alert.evidence] == [("", f"{why} before review", at)]
    assert clinic.ingest(Post("reddit", record["name"], "ash", at, "s=0.9 private words")).dropped == {
        Reason.DELETED: 1
    }
    held = clinic.everything()
    assert "private words" not in held
    assert record["name"] not in held


@pytest.mark.parametrize("reply", [(200, {"data": {"children": []}}), (500, {}), (404, {})], ids=str)
def test_a_recheck_that_fails_or_leaves_a_post_out_erases_nothing(clinic, reddit, reply):
    reddit.add("ash", "words", clinic.ago(hours=1))
    clinic.collect("reddit")
    clinic.run()
    reddit.faults["/api/info"] = reply
    clinic.collect("reddit", days=1)
    assert (clinic.texts(), clinic.user().accounts[0].problem) == (["words"], None)


def test_a_recheck_that_keeps_failing_holds_up_no_new_post(clinic, reddit):
    reddit.faults["/api/info"] = (200, b"")
    for _ in range(4):
        reddit.add("ash", "words", clinic.now)
        assert clinic.collect("reddit", days=1).stored["new"] == 1
        clinic.run()
    assert clinic.coverage() == "collecting"


@pytest.mark.parametrize("deletion", [{"author": "[deleted]"}, {"removed_by_category": "deleted"}], ids=str)
def test_a_removed_submissions_title_stays_until_its_author_deletes_it(clinic, reddit, deletion):
    record = reddit.add("ash", "s=0.9", clinic.ago(hours=1), "t3", selftext="[removed]")
    clinic.collect("reddit")
    clinic.run()
    assert clinic.collect("reddit", days=1).erased == 0
    assert [post.text for alert in clinic.run() for post in alert.evidence] == ["s=0.9"]
    record |= deletion
    assert clinic.collect("reddit", days=1).erased == 1
    assert "s=0.9" not in clinic.texts()


def test_the_title_of_an_erased_submission_is_not_stored_again(clinic, reddit):
    record = reddit.add("ash", "s=0.9", created_at := clinic.ago(days=3), "t3", selftext="body")
    clinic.collect("reddit")
    clinic.run()
    reddit.add("ash", "a newer comment", clinic.now)
    record |= {"selftext": "[removed]"}
    assert clinic.collect("reddit", days=1).erased == 1
    title = Post("reddit", record["name"], "ash", created_at, "s=0.9", truncated=True)
    assert clinic.ingest(title).dropped == {Reason.DELETED: 1}


def test_a_post_that_a_moderator_removed_first_is_a_possible_gap(clinic, reddit):
    reddit.add("ash", "[removed]", clinic.ago(minutes=5))
    clinic.collect("reddit")
    assert clinic.coverage() == "possible gap"
