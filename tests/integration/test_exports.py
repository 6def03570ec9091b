import csv
import io
import json
import sqlite3
import stat
from contextlib import closing

import openpyxl
import pytest
from fhir.resources.R4B.bundle import Bundle
from support import lines

from monitor.alerts import export
from monitor.sources.post import Gone, Reason
from monitor.store import tables

HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> 花 s=0.9'


@pytest.fixture
def ward(ward):
    ward.edit("elm", cohort="students")
    ward.ingest(HOSTILE)
    ward.tick()
    ward.wait(days=2)
    ward.ingest(*(ward.post("<r>d=0.9 d=0.9 </r>", "elm") for _ in range(5)))
    ward.tick()
    ward.act(2, "referred", "lin", "+1 call")
    return ward


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ("", [1, 2]),
        ("--case-worker morgan", [1]),
        ("--case-worker sam", []),
        ("--cohort students", [2]),
        ("--state open --state acknowledged", [1]),
        ("--since 2026-06-02", [2]),
        ("--until 1.June.2026", [1]),
    ],
)
def test_filters(ward, cli, filters, ids):
    assert [alert["id"] for alert in lines(cli("alerts", "export", *filters.split()).stdout)] == ids


def test_a_workbook_is_private_typed_and_holds_no_formula(ward, cli, tmp_path):
    cli("alerts", "export", "--format", "xlsx", "--output", path := tmp_path / "alerts.xlsx")
    alerts, evidence = openpyxl.load_workbook(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [row[:6] for row in alerts.values][1] == (1, "ash", "urgent", "suicide", "open", 0.9)
    assert [row[4].strip() for row in evidence.values][1:3] == [HOSTILE, "<r>d=0.9 d=0.9 </r>"]
    assert evidence["C2"].is_date
    assert not [cell for sheet in (alerts, evidence) for row in sheet for cell in row if cell.data_type == "f"]


def test_csv_has_the_history_and_no_formula(ward, cli):
    rows = list(csv.DictReader(io.StringIO(cli("alerts", "export", "--format", "csv").stdout)))
    assert "referred (lin): +1 call" in rows[1]["steps"]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]


@pytest.mark.parametrize(("filters", "count"), [("", 2), ("--case-worker sam", 0)])
def test_the_fhir_bundle_is_valid(ward, cli, filters, count):
    printed = cli("alerts", "export", "--format", "fhir", *filters.split()).stdout
    resources = [entry.resource for entry in Bundle.model_validate(json.loads(printed)).entry or []]
    assert [(one.get_resource_type(), one.subject.identifier.value) for one in resources] == [
        ("RiskAssessment", user) for user in ("ash", "elm")[:count]
    ]
    assert not [empty for empty in ("qualitativeRisk", "[]", "null", '""') if empty in printed]


def test_new_exports_each_alert_once_per_destination_and_marks_nothing_on_failure(ward, cli, tmp_path, monkeypatch):
    def exported(name, *more):
        cli("alerts", "export", "--new", "--output", tmp_path / name, *more)
        return [alert["id"] for alert in lines((tmp_path / name).read_text())]

    def full_disk(stream, alerts, **_):
        stream.write(str(list(alerts)).encode())
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(export, "write", full_disk)
        assert "No space" in cli("alerts", "export", "--new", "--output", tmp_path / "a", code=1).stderr
    assert (tmp_path / "a").read_text() == "earlier"
    assert [exported("a", "--cohort", "students"), exported("a"), exported("a"), exported("b")] == [
        [2],
        [1],
        [],
        [1, 2],
    ]
    assert [exported(name, "--destination", "records") for name in ("c", "d")] == [[1, 2], []]


def test_a_changed_alert_is_exported_again_with_a_higher_revision(ward, cli):
    def export_new():
        return lines(cli("alerts", "export", "--new", "--risk", "suicide").stdout)

    exports = export_new()
    ward.ingest("s=0.4 a=0.9")
    ward.run()
    exports += export_new()
    ward.act(1, "noted", note="called")
    exports += export_new()
    ward.act(1, "referred")
    exports += export_new() + export_new()
    assert [(alert["id"], alert["uid"]) for alert in exports] == [(1, exports[0]["uid"])] * 4
    revisions = [alert["export_revision"] for alert in exports]
    assert revisions == sorted(set(revisions))


def test_every_format_has_self_harm_and_plans_and_fhir_ids_do_not_follow_row_ids(ward, cli, tmp_path):
    ward.ingest("s=0.4 a=0.9 h=0.6")
    suicide, self_harm, _ = ward.run()
    rows = list(csv.DictReader(io.StringIO(cli("alerts", "export", "--format", "csv").stdout)))
    assert [(row["risk"], row["acute"]) for row in rows[:2]] == [("suicide", "True"), ("self-harm", "False")]
    cli("alerts", "export", "--format", "xlsx", "--output", path := tmp_path / "alerts.xlsx")
    header, first, second, _ = openpyxl.load_workbook(path)["Alerts"].values
    assert (first[header.index("acute")], second[2:4]) == (True, ("same-day", "self-harm"))
    bundle = Bundle.model_validate_json(cli("alerts", "export", "--format", "fhir").stdout)
    first, second, _ = (entry.resource for entry in bundle.entry)
    assert (first.id, second.id) == (f"alert-{suicide.uid}", f"alert-{self_harm.uid}")
    assert len(suicide.uid) == 32
    assert second.prediction[0].outcome.text == "Signs of self-harm"
    assert all(extension.url.startswith("https://") for extension in first.extension)
    assert [extension.valueBoolean for extension in first.extension if extension.url.endswith("/acute")] == [True]


def test_deleted_evidence_and_a_new_case_worker_are_exported_but_expiry_is_not(ward, cli):
    def export_changes():
        return [alert["id"] for alert in lines(cli("alerts", "export", "--new").stdout)]

    ward.tick(minutes=15)
    assert export_changes() == [1, 2]
    with ward.database.write() as connection:
        connection.execute(tables.evidence.update().where(tables.evidence.c.alert_id == 2), {"erased": "expired"})
    ward.ingest(Gone("reddit", "t1_1", "ash", Reason.DELETED))
    assert export_changes() == [1]
    ward.edit(case_worker="lin")
    assert (export_changes(), export_changes()) == ([1], [])


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_no_fhir_id_is_reused_after_a_restore(clinic, cli, home):
    for user in ("ash", "elm"):
        clinic.enrol(user)
    resource_ids = set()
    with closing(sqlite3.connect(home / "monitor.db")) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        for user in ("ash", "elm"):
            clinic.ingest(clinic.post("s=0.9", user))
            clinic.run()
            (entry,) = json.loads(cli("alerts", "export", "--format", "fhir").stdout)["entry"]
            resource_ids.add(entry["resource"]["id"])
            backup.backup(live)
    assert len(resource_ids) == 2
