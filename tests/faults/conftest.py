from contextlib import closing

import pytest
from faults.service import Service
from support import Clinic

from monitor import settings
from monitor.store.database import Database


@pytest.fixture
def serving(tmp_path, hooks, configure, monkeypatch):
    configure(poll_seconds=0.2, batch_posts=16, inbox_quiet_seconds=0, escalate_minutes=10**5)
    monkeypatch.setenv("FAULTS_FOLDER", str(tmp_path))

    def serve(**more):
        configure(**more)
        with (
            closing(Database(chosen := settings.load())) as database,
            closing(Service(tmp_path, Clinic(database, chosen), hooks)) as service,
        ):
            monkeypatch.setattr("monitor.clock.now", service.now)
            yield service

    return serve


@pytest.fixture
def small(serving):
    """SQLite, and the daemon scores."""
    yield from serving()


@pytest.fixture
def large(serving, postgres_url, redis_url):
    """PostgreSQL, Redis and workers."""
    yield from serving(database_url=postgres_url, broker_url=redis_url)


@pytest.fixture
def either(serving, settings):
    """Each database in turn, and the daemon scores."""
    yield from serving()
