import os
import shutil
from contextlib import closing

import pytest
import structlog
from browsing import chromium
from click.testing import CliRunner
from hypothesis import settings as hypothesis_settings
from inboxes import hook_server, mail_server
from platforms import Reddit, Weibo, http_server
from servers import new_database, postgres_server, redis_server
from support import Clinic, Processes, spelled_out

from monitor.cli import main
from monitor.settings import Settings
from monitor.store.database import Database

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's own settings or data."""
    for name in [name for name in os.environ if name.startswith("MONITOR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MONITOR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MONITOR_METRICS_PORT", "0")
    yield tmp_path / "home"
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres, tmp_path_factory):
    """The name of a migrated database. Each `clinic` copies a template, which is much faster than migrating."""
    url = new_database(postgres)
    Database(Settings(home=tmp_path_factory.mktemp("home"), database_url=url)).close()
    return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """A home that holds only a migrated database."""
    template_home = tmp_path_factory.mktemp("home")
    Database(Settings(home=template_home, database_url=None)).close()
    return template_home


@pytest.fixture
def postgres_url(request, postgres):
    if "clinic" in request.fixturenames:
        return new_database(postgres, request.getfixturevalue("postgres_template"))
    return new_database(postgres)


@pytest.fixture
def broker():
    with redis_server() as server:
        yield server


@pytest.fixture
def redis_url(broker):
    return broker.url


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, home, monkeypatch):
    """Runs a test on each database, for the CLI too."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    monkeypatch.setenv("MONITOR_DATABASE_URL", url or "")
    return Settings(home=home, database_url=url)


@pytest.fixture
def clinic(settings, sqlite_template):
    if not settings.database_url:
        shutil.copytree(sqlite_template, settings.home, dirs_exist_ok=True)
    with closing(Database(settings)) as database:
        yield Clinic(database, settings)


@pytest.fixture
def cli():
    """Runs a command in this process. An exception that would be a traceback fails the test."""

    def run(*arguments, code=0, typed=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), typed, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def processes(tmp_path):
    with closing(Processes(tmp_path)) as running:
        yield running


@pytest.fixture
def configure(monkeypatch):
    """Sets settings for commands and processes."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"MONITOR_{name.upper()}", str(value))

    return set_variables


@pytest.fixture
def reddit(configure, monkeypatch):
    monkeypatch.setattr("prawcore.sessions.RetryStrategy.sleep", lambda _: None)
    with http_server(platform := Reddit()) as url:
        configure(**platform.settings(url))
        yield platform


@pytest.fixture
def weibo(configure):
    with http_server(platform := Weibo()) as url:
        configure(**platform.settings(url))
        yield platform


@pytest.fixture
def hooks():
    with hook_server() as server:
        yield server


@pytest.fixture
def mailbox():
    with mail_server() as server:
        yield server


@pytest.fixture(scope="session")
def shipped_scorer(tmp_path_factory):
    """The shipped models, which take seconds to load."""
    from monitor.models.scorer import Scorer

    return Scorer(Settings(home=tmp_path_factory.mktemp("home")))


@pytest.fixture
def spelled_out_scores(monkeypatch):
    monkeypatch.setattr("monitor.scoring.load_scorer", lambda *_: spelled_out)


@pytest.fixture
def ward(clinic, hooks, monkeypatch, spelled_out_scores):
    """A clinic with staff, whose clock the commands share. ash is morgan's, elm is lin's, and sam is on call."""
    monkeypatch.setattr("monitor.clock.now", clinic.clock)
    clinic.hire("sam", f"{hooks.url}/sam", on_call=True)
    for name, user in (("morgan", "ash"), ("lin", "elm")):
        clinic.hire(name, f"{hooks.url}/{name}")
        clinic.enrol(user, case_worker=name.capitalize())
    clinic.tick()
    hooks.take()
    return clinic


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running
