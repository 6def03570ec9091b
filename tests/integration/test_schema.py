import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from importlib.resources import files

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from lessons import write_lines
from servers import ROOT
from sqlalchemy import MetaData, create_engine, literal, make_url, select, text
from support import lines

from monitor.errors import StoreError
from monitor.store import dialects, schema
from monitor.store.database import Database
from monitor.store.tables import metadata, users


def test_the_migrations_make_the_tables(clinic):
    with clinic.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert ScriptDirectory(str(files("monitor.migrations"))).get_current_head() == schema.HEAD


def test_processes_may_set_up_an_empty_database_together(settings, processes):
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda _: processes.run("db", "upgrade").stdout, range(4)))
    assert all(f"schema {schema.HEAD}" in output for output in outputs)


def test_a_newer_database_is_refused_untouched(clinic):
    with clinic.database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer release"):
        Database(clinic.settings, upgrade=True)
    with clinic.database.read() as connection:
        assert schema.revision(connection) == "9999"


@pytest.mark.parametrize("made_before", [False, True])
def test_only_the_owner_can_read_the_home(cli, home, made_before):
    if made_before:
        home.mkdir(mode=0o755)
    cli("users", "list")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home, home / "monitor.db")] == [0o700, 0o600]


ALERTED = {"0001": [("ash", 1), ("elm", 6)], "0002": [("ash", 1), ("elm", 1), ("elm", 6)]}
ALERTED["0003"] = ALERTED["0002"]


@pytest.mark.parametrize("released_as", ALERTED)
def test_a_released_database_opens_whole(settings, home, cli, configure, released_as):
    """Each fixture was made by its release. Its rows are copied, so that PostgreSQL is upgraded from them too."""
    released = create_engine(f"sqlite:///{shutil.copy(ROOT / f'tests/released/{released_as}.sqlite', home.parent)}")
    old, engine = (
        MetaData(),
        dialects.connect(make_url(os.environ["MONITOR_DATABASE_URL"] or f"sqlite:///{home}/monitor.db")),
    )
    old.reflect(released)
    kept = [table for table in old.sorted_tables if table.name != "alembic_version"]
    with released.connect() as source, engine.begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, released_as)
        before = {table: source.execute(table.select().order_by(*table.primary_key)).mappings().all() for table in kept}
        for table, rows in before.items():
            for row in rows:
                target.execute(table.insert().values(row))
        if engine.name == "postgresql" and "audit" in old.tables:
            target.execute(text("SELECT setval('audit_id_seq', max(id)) FROM audit"))
    configure(secret_key="a-key-for-the-released-databases-only")
    if released_as != schema.HEAD:
        assert "monitor db upgrade" in cli("users", "list", code=1).stderr
    cli("db", "upgrade")
    with engine.connect() as connection:
        after = {
            table: connection.execute(table.select().order_by(*table.primary_key)).mappings().all() for table in kept
        }
    # The upgrade adds one row, which turns grading off.
    grading = [row for row in after[old.tables["thresholds"]] if row["settings"] == {"grading": False}]
    after[old.tables["thresholds"]].remove(*grading)
    assert after == before
    found = lines(cli("alerts", "export").stdout)
    assert sorted((alert["user"], len(alert["evidence"])) for alert in found) == ALERTED[released_as]
    for opened in (released, engine):
        opened.dispose()


def test_a_released_model_folder_scores_as_it_did(cli, tmp_path):
    texts = write_lines(tmp_path / "texts.jsonl", [{"text": "green tea storm"}, {"text": "green tea meadow"}])
    printed = lines(cli("models", "predict", texts, "--model", ROOT / "tests/released/model-1").stdout)
    assert [row["polarity"] for row in printed] == pytest.approx([0.99899, 0.00061], abs=2e-4)


@pytest.mark.parametrize("timestamp", ["2026-06-01T00:00:00+08:00", "0999-06-01T12:00:00.000120Z"])
def test_a_bulk_bound_instant_equals_one_that_sqlalchemy_binds(clinic, timestamp):
    instant = datetime.fromisoformat(timestamp)
    with clinic.database.read() as connection:
        pairs = dialects.pairs(connection, users.c.id, users.c.ends_at, {1: instant, 2: None})
        is_equal = pairs.c.value == literal(instant, users.c.ends_at.type)
        assert connection.scalars(select(is_equal).order_by(pairs.c.key)).all() == [True, None]
