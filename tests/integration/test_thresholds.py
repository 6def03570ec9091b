"""Changing and previewing thresholds, and the upgrade of a service that is in use."""

import json
from importlib.resources import files

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, text
from support import lines

from monitor.store import thresholds

EXCEPTION = ("--reason", "a poetry class", "--until", "2026-06-03")


@pytest.fixture
def clinic(clinic, monkeypatch):
    monkeypatch.setattr("monitor.clock.now", clinic.clock)
    for name in ("ash", "elm"):
        clinic.enrol(name, cohort="ward")
    return clinic


def get_preview(cli, *arguments):
    return json.loads(cli("thresholds", "preview", "suicide", *arguments, "--format", "jsonl").stdout)


def get_default_rule(cli):
    return lines(cli("thresholds", "list", "--format", "jsonl").stdout)[0]


def test_a_laxer_setting_needs_a_reason_and_an_end_at_every_scope(clinic, cli):
    for arguments in (
        "suicide 0.9",
        "suicide 0.9 --cohort ward",
        "suicide --same-day-threshold 0.4",
        "suicide --urgent-threshold 0.95",
        "suicide --acute-threshold 0.6",
        "self-harm 0.5",
    ):
        assert "--reason and --until" in cli("thresholds", "set", *arguments.split(), code=1).stderr
    for arguments in ("suicide --no-grading", "suicide --grading", "suicide --all-urgent", "depression 0.4"):
        cli("thresholds", "set", *arguments.split())
    assert "all_urgent" in cli("thresholds", "set", "suicide", "--no-all-urgent", "--user", "ash", code=1).stderr
    assert "does not apply" in cli("thresholds", "set", "depression", "--grading", code=1).stderr


def test_a_default_exception_is_audited_and_ends(clinic, cli):
    cli("thresholds", "set", "suicide", "0.9", "--no-grading", *EXCEPTION)
    audit = cli("audit", "--format", "jsonl").stdout
    assert "threshold 0.5 -> 0.9" in audit
    assert "a poetry class" in audit
    cli("thresholds", "set", "suicide", "0.9", "--cohort", "ward", code=1)  # it would outlast the exception
    clinic.ingest("s=0.7 a=0")
    assert clinic.run() == []
    clinic.wait(days=3)
    assert [alert.priority for alert in clinic.run()] == ["urgent"]


def test_grading_is_unset_only_by_name(clinic, cli):
    with clinic.database.write() as connection:
        thresholds.change(connection, "default", "", "suicide", {"grading": False, "threshold": 0.8})
    cli("thresholds", "unset", "suicide")
    assert [get_default_rule(cli)[name] for name in ("threshold", "grading")] == [0.5, False]
    cli("thresholds", "unset", "suicide", "grading")
    assert get_default_rule(cli)["grading"]


def test_a_preview_replays_history_and_changes_nothing(clinic, cli):
    def summarize(threshold):
        preview = get_preview(cli, threshold)
        names = ("alerts_a_week_now", "alerts_a_week_proposed", "added", "dropped", "real_alerts_missed")
        return [preview[name] for name in names]

    clinic.ingest(clinic.post("s=0.6 a=0", days=14), clinic.post("s=0.65 a=0", days=3), clinic.post("s=0.25", "elm"))
    clinic.act(clinic.run()[0].id, "referred")
    before = clinic.everything()
    assert summarize(0.7) == [1, 0, [], ["ash"], [1]]
    assert summarize(0.62) == [1, 0.5, [], [], []]
    assert summarize(0.2) == [1, 2, ["elm"], [], []]
    preview = get_preview(cli, "--no-grading")
    assert preview["priorities_a_week_now"] == {"urgent": 0, "same-day": 1, "routine": 0}
    assert preview["priorities_a_week_proposed"] == {"urgent": 1, "same-day": 0, "routine": 0}
    assert "alert 1" in cli("thresholds", "preview", "suicide", 0.7).stdout
    assert clinic.everything() == before


def test_one_long_history_does_not_dilute_the_weekly_rate(clinic, cli):
    clinic.ingest(*(clinic.post("s=0.1 a=0.9", days=days) for days in (28, 21, 14, 7)))
    clinic.ingest(clinic.post("s=0", "elm", days=67))
    clinic.score()
    assert get_preview(cli, 0.4)["alerts_a_week_now"] == 1


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (None, []),
        ("""'default', '', 'suicide', '{"threshold": 0.8}'""", [{"threshold": 0.8, "grading": False}]),
        ("""'default', '', 'depression', '{"threshold": 0.3}'""", [{"grading": False}]),
    ],
)
def test_the_upgrade_disables_grading_only_in_a_service_in_use(row, expected):
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("monitor.migrations")))
        command.upgrade(config, "0004")
        if row:
            connection.execute(text(f"INSERT INTO thresholds (scope, name, risk, settings) VALUES ({row})"))
        command.upgrade(config, "0005")
        assert [one.values for one in thresholds.overrides(connection) if one.risk == "suicide"] == expected
    engine.dispose()
