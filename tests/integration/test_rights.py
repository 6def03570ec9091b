"""Pausing, withdrawing, access, erasure and retention."""

import json
import zipfile
from datetime import date

import pytest
from support import lines

from monitor.sources.post import Reason
from monitor.store import personal, tables

ROSTER = "user,reddit,consent_date,consent_ref\nash,ash,{},form\n"


def test_every_table_is_erased_or_holds_nothing_personal():
    assert set(personal.rows_of(1, "ash", [])) ^ personal.IMPERSONAL == set(tables.metadata.tables.values())
    personal_tables = {tables.users, tables.posts, tables.alerts}
    assert not [
        table for table in personal.IMPERSONAL for key in table.foreign_keys if key.column.table in personal_tables
    ]


def test_a_pause_stops_collecting_and_scoring_and_its_posts_stay_private(ward, cli):
    ward.ingest("s=0.9 from before")
    lease = ward.lease()
    cli("users", "pause", "ash")
    assert (ward.complete(lease), ward.tick(days=2), ward.coverage()) == (0, [], "paused")
    during = ward.post("written during the pause")
    assert ward.ingest(during, ward.post("before", days=3)).dropped == {Reason.WHILE_PAUSED: 1, Reason.USER_PAUSED: 1}
    cli("users", "resume", "ash")
    assert ward.ingest(during, ward.post("after", days=0)).dropped == {Reason.WHILE_PAUSED: 1}
    assert (len(ward.tick()), ward.texts()) == (1, ["s=0.9 from before", "after"])


@pytest.mark.parametrize("ending", ["pause", "withdraw", "erase --yes", "edit --consent-until 2026-06-01"])
def test_when_consent_stops_a_notice_replaces_the_alert_until_it_is_acknowledged(ward, hooks, cli, ending):
    ward.ingest("s=0.9 private words")
    ward.tick()
    ward.act(1, "acknowledged")
    hooks.take()
    cli("users", *ending.split(), "ash")
    ward.tick(hours=6)
    if "edit" in ending:
        assert hooks.take() == []
        ward.tick(hours=6)
    assert hooks.take() == [("morgan", "alerts", [(1, "notice")])]
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(1, "notice")])]
    assert [notice["alert"] for notice in lines(cli("alerts", "list", "--notices", "--format", "jsonl").stdout)] == [1]
    cli("alerts", "ack", 1)
    ward.tick(minutes=15)
    assert hooks.take() == []


def test_after_a_withdrawal_staff_see_no_text_and_only_a_new_consent_revives(ward, cli, tmp_path, home):
    ward.ingest("s=0.9 private words")
    ward.tick()
    ward.tick(days=1)
    cli("users", "withdraw", "ash")
    shown = [cli(*command.split()).stdout for command in ("alerts show 1", "alerts export", "report")]
    assert "private" not in str([*shown, *(path.read_text() for path in home.rglob("*.html"))])
    assert "private" in cli("users", "export", "ash").stdout
    assert "new consent" in cli("users", "resume", "ash", code=1).stderr
    ward.wait(days=1)
    for day, state in (("2026-01-01", "withdrawn"), ("2026-06-02", "withdrawn"), ("2026-06-03", "active")):
        (path := tmp_path / "people.csv").write_text(ROSTER.format(day))
        cli("users", "import", path)
        assert ward.user().consent == state


def test_an_export_holds_everything_but_the_token(ward, cli, weibo):
    ward.edit(weibo="9900000007")
    cli("users", "authorize", "ash", "--code", "code-9900000007")
    ward.ingest(ward.post("s=0.9", post_id="t1_a"), ward.post("someone else's", "elm"))
    ward.tick()
    ward.act(1, "noted", note="called twice")
    held = json.loads(printed := cli("users", "export", "ash").stdout)
    wanted = {"platform": "reddit", "post_id": "t1_a", "created_utc": "2026-05-31T12:00:00Z", "text": "s=0.9"}
    assert [post.items() >= wanted.items() for post in held["posts"]] == [True]
    assert (held["user"], held["scores"][0]["suicide"], held["steps"][0]["note"]) == ("ash", 0.9, "called twice")
    assert not [word for word in ("someone", "gAAAA", "token-") if word in printed]


def test_an_erased_person_comes_back_only_with_a_later_consent(ward, cli, tmp_path):
    cli("users", "erase", "ash", code=1, typed="n")
    cli("users", "erase", "ash", typed="y")
    ward.wait(days=1)
    for day, outcome in (("2026-01-01", "1 skipped"), ("2026-06-01", "1 skipped"), ("2026-06-02", "1 enrolled")):
        (path := tmp_path / "people.csv").write_text(ROSTER.format(day))
        assert outcome in cli("users", "import", path).stdout
    assert ward.user().consent_from == date(2026, 6, 2)


def test_erasure_beats_scoring_and_an_import_in_flight(ward, cli):
    ward.ingest("s=0.9")
    lease, intake = ward.lease(), ward.intake()
    intake.take([ward.post("s=0.8")], "test")
    cli("users", "erase", "ash", "--yes")
    assert (ward.complete(lease), intake.finish().stored, ward.tick(), ward.texts()) == (0, {}, [], [])


def test_erasure_leaves_no_trace_in_any_file_and_spares_other_people(ward, cli, home):
    ward.enrol("Wren Zz", reddit="wren_zz", weibo="9900000007", case_worker="morgan", consent_ref="wren's form")
    cli("thresholds", "set", "suicide", "0.6", "--user", "Wren Zz", "--reason", "wren writes", "--until", "2026-07-01")
    for n in range(30):
        ward.ingest(*(ward.post(f"s=0.9 by {user} {n} " * (1 + 9 * n), user) for user in ("wren_zz", "elm") * 5))
    ward.tick()
    ward.tick(days=1)
    ward.act(1 + (ward.alerts()[0].user != "Wren Zz"), "noted", note="wren answered")
    files = {
        "Wren Zz/comments.csv": "wren's words",
        "_set-aside/Wren Zz/x.txt": "wren's words",
        "9900000007.csv": "id,bid,正文",
        "_set-aside/a.csv": 'account,id,time,text\nu/Wren_ZZ,1,soon,"two\nlines, wren"\nelm,2,soon,stays\n',
        "b.ndjson": '{"author": "wren_zz", "body": "a \\" mark"}\n{"author": "elm", "body": "stays"}\n',
    }
    for name, content in files.items():
        (path := home / "inbox" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    with zipfile.ZipFile(home / "inbox/c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("statistics.csv", "account name,wren_zz\n")
    assert "c.zip" in cli("users", "erase", "Wren Zz", "--yes").stderr
    kept = {str(path.relative_to(home)): path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert not [name for name, data in kept.items() if b"wren" in data.lower() or b"9900000007" in data]
    assert "wren" not in ward.everything().lower()
    assert {name: data.count(b"stays") for name, data in kept.items() if "inbox" in name} == {
        "inbox/_set-aside/a.csv": 1,
        "inbox/b.ndjson": 1,
    }
    assert b"by elm" in kept["reports/2026-06-02/service.html"]


def test_text_expires_but_not_scores_or_the_evidence_of_an_open_alert(ward, home):
    posts = [ward.post("s=0.9 closed", "elm"), ward.post("s=0.9 open"), ward.post("plain")]
    ward.ingest(*posts)
    ward.act(next(alert.id for alert in ward.tick() if alert.user == "elm"), "referred")
    ward.configured(retention_days=3).tick(days=2)
    assert all(ward.texts())
    ward.tick(days=1, hours=14)
    assert (ward.texts(), len(ward.rows(tables.scores))) == (["", "s=0.9 open", ""], 3)
    assert [(post.text, post.erased) for alert in ward.alerts() for post in alert.evidence] == [
        ("s=0.9 open", None),
        ("", "expired"),
    ]
    assert ward.ingest(*posts).stored == {"known": 3}
    assert sorted(path.name for path in (home / "reports").iterdir()) == [f"2026-06-0{day}" for day in range(2, 6)]


def test_erasure_loses_none_of_other_peoples_unread_posts(ward, cli, home):
    ward.enrol("ash_tree")
    row = '{{"id": "{0}", "author": "{0}", "link_author": "ash", "created_utc": 1780000000, "body": "by {0}"}}\n'
    for name, author in (("ash_tree/a.jsonl", "ash_tree"), ("b.jsonl", "elm")):
        (path := home / "inbox" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(row.format(author))
    (home / "inbox/ash_tree.txt").write_text("unreadable")
    with zipfile.ZipFile(home / "inbox/ash_tree/export.zip", "w") as archive:
        archive.writestr("friends.csv", "username\nash\n")
    cli("users", "erase", "ash", "--yes")
    assert ward.texts() == ["by ash_tree", "by elm"]
    assert [(home / "inbox" / name).exists() for name in ("ash_tree.txt", "ash_tree/export.zip")] == [True, True]


def test_the_daemon_finishes_an_erasure_that_was_cut_short(ward, cli, home, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    left = [home / "inbox/_set-aside/ash/x.jsonl", home / "reports/2026-06-01/.monitor-x/draft"]
    for path in left:
        path.parent.mkdir(parents=True)
        path.write_text("private words")
    with monkeypatch.context() as patch:
        patch.setattr("monitor.rights.inbox_files.purge", interrupted)
        cli("users", "erase", "ash", "--yes", code=1)
    assert "'ash'" not in ward.everything()
    ward.tick(minutes=6)
    assert ([path.exists() for path in left], "erasure " in ward.everything()) == ([False, False], False)
