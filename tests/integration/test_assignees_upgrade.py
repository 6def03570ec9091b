"""The assignees that the upgrade gives to the alerts of schema 0003."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from servers import ROOT
from support import Clinic

from monitor.notify import escalation
from monitor.settings import Settings
from monitor.store import tables
from monitor.store.database import Database

MORGAN, SAM = 1, 2
# Alert 1 is acknowledged. Alert 2 is urgent and alert 3 routine, and both await morgan, the case worker.
ADD_SAM = """
    INSERT INTO staff (name, language, on_call, operator) VALUES ('sam', 'en', 1, 0);
    UPDATE staff SET channels = (SELECT channels FROM staff WHERE name = 'morgan');
    UPDATE duties SET holder = 'sam', step = 1 WHERE alert = 2;
    INSERT INTO contacts (staff_id, alert) VALUES (2, 2);
"""


@pytest.mark.parametrize(
    ("acknowledged_by", "has_grant", "expected_id"),
    [("morgan", False, MORGAN), ("sam", True, SAM), ("sam", False, None), ("removed", False, None)],
)
def test_holders_become_assignees_and_only_a_hand_over_is_announced(home, acknowledged_by, has_grant, expected_id):
    home.mkdir()
    path = shutil.copyfile(ROOT / "tests/released/0003.sqlite", home / "monitor.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(ADD_SAM + "DELETE FROM outbox")
        connection.execute("UPDATE alerts SET acknowledged_by = ? WHERE id = 1", (acknowledged_by,))
        connection.execute("INSERT INTO contacts (staff_id, alert) SELECT ?, 1 WHERE ?", (SAM, has_grant))
    settings = Settings(home=home, secret_key="a-key-for-the-released-databases-only")
    with closing(Database(settings, upgrade=True)) as database:
        clinic = Clinic(database, settings)
        assert [(row.basis, row.assignee_id, row.notified_id) for row in clinic.rows(tables.assignments)] == [
            ("acknowledged", expected_id, expected_id),
            ("escalated", SAM, SAM),
            ("first contact", MORGAN, MORGAN),
        ]
        escalation.escalate(database, settings, datetime(2027, 1, 2, 16, 10, tzinfo=UTC))
        messages = [(row.staff_id, row.message["alerts"][0]["alert"]) for row in clinic.rows(tables.outbox)]
        assert messages == ([] if expected_id else [(MORGAN, 1)])
