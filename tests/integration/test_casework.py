"""Acknowledging and resolving, thresholds, and the whole life of an alert."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import lines, write_dump

from monitor.alerts import casework
from monitor.errors import InputError


def test_a_worrying_post_from_notification_to_erasure(ward, hooks, cli, tmp_path, home):
    ward.ingest("s=0.9 the first private words")
    assert "urgent" in cli("run", "--once").stdout
    assert hooks.take("alerts") == [("morgan", "alerts", [(1, "new")])]
    ward.tick(minutes=15)
    assert hooks.take() == [("sam", "alerts", [(1, "escalated")])]
    cli("alerts", "ack", 1, "--as", "sam")
    ward.tick(minutes=20)
    assert hooks.take() == []

    ward.ingest("s=0.8 more private words")
    assert ward.tick()[0].state == "open"
    assert hooks.take() == [("morgan", "alerts", [(1, "new")]), ("sam", "alerts", [(1, "new")])]
    resolve = ["alerts", "resolve", 1, "--outcome", "referred", "--note", "ash's private doctor", "--as", "morgan"]
    assert "newer evidence" in cli(*resolve, code=1).stderr
    assert "more private words" in cli("alerts", "show", 1, "--as", "morgan").stdout
    cli(*resolve)
    assert [alert.state for alert in ward.tick(days=1)] == ["resolved"]
    assert hooks.take("alerts") == []

    (exported,) = lines(cli("alerts", "export", "--new").stdout)
    assert [(step["actor"], step["action"]) for step in exported["steps"]] == [
        ("sam", "acknowledged"),
        (None, "new evidence"),
        ("morgan", "referred"),
    ]
    assert len(json.loads(cli("users", "export", "ash").stdout)["posts"]) == 2

    cli("users", "erase", "ash", "--yes")
    kept = ward.everything().encode() + b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert not [word for word in (b"private", b"'ash'", b">ash<") if word in kept]
    assert cli("alerts", "export").stdout == ""
    trail = lines(cli("audit", "--format", "jsonl").stdout)
    assert {"enrolled", "viewed", "acknowledged", "resolved", "exported", "erased"} <= {row["action"] for row in trail}
    assert {(row["user"], row["alert"]) for row in trail} == {(None, None), ("elm", None)}
    assert "0 new" in cli("ingest", write_dump(tmp_path / "old.ndjson", ("ash", "private"))).stdout


def test_a_resolved_alert_returns_only_with_posts_that_cross_the_threshold_themselves(ward):
    ward.ingest("s=0.9", *["d=0.9"] * 12, *["fine"] * 6)
    for alert in ward.tick():
        ward.act(alert.id, "support given")
    ward.ingest("s=0.2", "d=0.9")
    assert [alert.state for alert in ward.tick(days=1)] == ["resolved"] * 2
    assert ward.user().suicide == 0.9
    ward.ingest("s=0.6", *["d=0.9"] * 3)
    assert [
        (a.risk, a.score if a.risk == "suicide" else len(a.evidence)) for a in ward.tick() if a.state == "open"
    ] == [
        ("suicide", 0.6),
        ("depression", 4),
    ]


def test_a_false_alarm_leaves_the_fusion_but_an_edit_of_it_counts(ward):
    ward.ingest(ward.post("s=0.9", post_id="t1_a"), "s=0.1")
    ward.tick()
    ward.act(1, "false alarm")
    assert (len(ward.tick()), ward.user().suicide) == (1, 0.1)
    ward.ingest(ward.post("s=0.9 and I mean it", post_id="t1_a"))
    assert [alert.state for alert in ward.tick()] == ["open", "resolved"]


def test_a_post_scored_just_before_a_resolution_is_not_covered_by_it(ward):
    ward.ingest("s=0.9")
    ward.tick()
    ward.ingest("s=0.8")
    ward.score()
    ward.act(1, "referred")
    assert [(alert.state, alert.score) for alert in ward.tick()] == [("open", 0.8), ("resolved", 0.9)]


def test_could_not_reach_keeps_an_alert_open_and_escalating(ward, hooks, cli):
    ward.ingest("s=0.9")
    ward.tick()
    assert "stays open" in cli("alerts", "resolve", 1, "--outcome", "Could_not reach").stdout
    (alert,) = ward.tick(minutes=15)
    assert (alert.state, alert.steps[0].action, alert.holder) == ("open", "could not reach", "sam")
    assert alert.steps[0].actor.startswith("system:")


@pytest.mark.parametrize("actions", [["acknowledged"] * 3, ["referred", "false alarm", "support given"]])
def test_of_several_people_who_act_at_once_one_succeeds(ward, actions):
    def attempt(name, action):
        try:
            casework.act(ward.database, 1, action, ward.actor(name))
        except casework.Overtaken:
            return None
        return name, action

    ward.ingest("s=0.9")
    ward.tick()
    with ThreadPoolExecutor() as pool:
        done = list(filter(None, pool.map(attempt, ["morgan", "lin", "sam"], actions)))
    assert [(step.actor, step.action) for step in ward.alerts()[0].steps] == done
    assert len(done) == 1


def test_a_note_is_limited(ward):
    ward.ingest("s=0.9")
    ward.tick()
    with pytest.raises(InputError, match="limit"):
        ward.act(1, "noted", note="x" * (casework.MAX_NOTE + 1))


@pytest.mark.parametrize("setting", ["0.8", "--fusion sum", "--min-posts 2", "--ranking lexicon", "--window-days 7"])
def test_making_one_users_suicide_alerts_harder_needs_a_reason_and_an_end(ward, cli, setting):
    command = ["thresholds", "set", "suicide", *setting.split(), "--user", "ash"]
    for missing in ([], ["--reason", "a novelist"], ["--until", "2026-06-03"]):
        assert "--reason and --until" in cli(*command, *missing, code=1).stderr
    cli(*command, "--reason", "a novelist", "--until", "2026-06-03")
    assert "a novelist" in cli("audit", "--user", "ash").stdout


def test_the_usual_threshold_returns_by_itself(ward, cli):
    cli("thresholds", "set", "suicide", "0.8", "--user", "ash", "--reason", "a novelist", "--until", "2026-06-03")
    ward.ingest("s=0.7")
    assert ward.tick(hours=59) == []
    assert [alert.threshold for alert in ward.tick(hours=1)] == [0.5]
