"""Runs the commands of docs/backup.md."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from faults import cohort
from servers import ROOT, new_database, program
from support import MONITOR, consent, write_dump

from monitor import clock, settings
from monitor.store import tables
from monitor.store.database import Database

ERASED, WITHDRAWN, PAUSED = (cohort.handle(n) for n in (4, 2, 3))


def follow(*headings):
    sections = (ROOT / "docs/backup.md").read_text(encoding="utf-8").split("\n### ")
    blocks = {part.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", part, re.S) for part in sections}
    folders = (str(Path(found).parent) for found in (MONITOR, program("pg_dump"), program("sqlite3")))
    variables = os.environ | {"PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    for heading in headings:
        (commands,) = blocks[heading]
        done = subprocess.run(["sh", "-euc", commands], env=variables, capture_output=True, text=True)
        assert (done.returncode, "Not repeated" in done.stderr) == (0, False), done.stderr


def test_a_backup_of_a_running_service_is_restored_without_those_who_have_left(
    either, postgres, cli, home, tmp_path, monkeypatch
):
    clinic, kind = either.clinic, "SQLite" if either.clinic.database.is_file else "PostgreSQL"
    for name in ("BACKUP", "KEYS", "WISHES"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("BACKUP", "KEYS"):
        (tmp_path / name).mkdir()
    (home / "monitor.toml").write_text("stale_days = 9\n")
    posts = either.load()
    daemon = either.held("run")
    follow(kind, "The key and the settings")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("[BK]*/*")} == {0o600}

    # The documented commands use the system clock, which is 12 to 36 hours behind the service's.
    paused_at = datetime.now(UTC).replace(microsecond=0)
    (tmp_path / "WISHES").write_text(f"erase {ERASED}\nwithdraw {WITHDRAWN}\npause {clock.stamp(paused_at)} {PAUSED}")
    posts.append(clinic.post("s=0.9 during the pause", PAUSED, days=0.25))
    either.kill(daemon)
    clinic.database.close()
    shutil.rmtree(home)
    if kind == "PostgreSQL":
        monkeypatch.setenv("MONITOR_DATABASE_URL", new_database(postgres))
    follow("1. The home", f"2. On {kind}", "3. Repeat the erasures and withdrawals")

    with closing(Database(restored := settings.load())) as clinic.database:
        assert restored.stale_days == 9
        assert "was erased" in cli("users", "add", *consent(ERASED), code=1).stderr
        assert {row.name: row.halted for row in clinic.rows(tables.users) if row.halted} == {
            WITHDRAWN: "withdrawn",
            PAUSED: "paused",
        }
        cli("users", "resume", PAUSED)
        cli("users", "erase", WITHDRAWN, "--yes")
        later = cohort.invent([8], 12, either.now())
        cohort.enrol(clinic, later)
        either.drop(posts + later)
        either.skip()
        either.start("run")
        expected_posts = [post for post in posts + later if post.author not in (ERASED, WITHDRAWN)]
        either.assert_undisturbed(
            [post for post in expected_posts if post.author != PAUSED or post.created_at < paused_at]
        )
        assert ERASED not in clinic.everything()


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_restore_in_place_brings_back_what_the_inbox_accepted(ward, cli, configure, home, tmp_path, monkeypatch):
    configure(inbox_quiet_seconds=0)
    for name in ("BACKUP", "KEYS"):
        monkeypatch.setenv(name, str(tmp_path / name))
        (tmp_path / name).mkdir()
    follow("SQLite", "The key and the settings")
    ward.now = datetime.now(UTC) + timedelta(minutes=1)
    (home / "inbox").mkdir(exist_ok=True)
    write_dump(home / "inbox/posts.ndjson", ("ash", "s=0.9"))
    assert "suicide" in cli("run", "--once").stdout
    ward.database.close()
    follow("1. The home", "2. On SQLite")
    assert ward.alerts() == []
    assert "suicide" in cli("run", "--once").stdout
