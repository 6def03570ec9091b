from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import START

from monitor.coverage import coverage
from monitor.settings import Settings
from monitor.sources import setbacks
from monitor.store.overview import Account


def ago(days):
    return START - timedelta(days=days)


def from_file(days):
    return Account("reddit", "ash", days and ago(days))


def from_api(**changes):
    return Account("weibo", "1", **{"seen_until": START, "succeeded_at": START, "posted_at": ago(1)} | changes)


@pytest.mark.parametrize(
    ("accounts", "changes", "state"),
    [
        ([from_file(1)], {}, "collecting"),
        ([from_file(1), from_file(8)], {}, "stale export"),
        ([from_file(1), from_file(None)], {}, "possible gap"),
        ([from_file(None)], {}, "nothing visible"),
        ([from_file(1)], {"often_unsupported": True}, "unsupported language"),
        ([from_file(1)], {"consent": "ended"}, "consent ended"),
        ([from_file(1)], {"consent": "paused"}, "paused"),
        ([from_api()], {}, "collecting"),
        ([from_api(posted_at=ago(9))], {}, "quiet"),
        ([from_api(posted_at=ago(9)), from_file(1)], {}, "collecting"),
        ([from_api(gap_until=ago(2))], {}, "possible gap"),
        ([from_api(gap_until=ago(9))], {}, "collecting"),
        ([from_api(succeeded_at=ago(1), seen_until=ago(1))], {}, "possible gap"),
        ([from_api(succeeded_at=ago(30), seen_until=ago(1))], {}, "collecting"),
        ([from_api(token_expires_at=ago(0.1)), from_file(1)], {}, "authorisation expired"),
        ([from_api(problem=setbacks.UNAVAILABLE), from_file(1)], {}, "unavailable"),
        ([from_api(problem=setbacks.HIDDEN)], {}, "nothing visible"),
    ],
)
def test_coverage_is_that_of_the_least_visible_account(accounts, changes, state):
    values = {"consent": "active", "often_unsupported": False} | changes
    assert coverage(SimpleNamespace(accounts=accounts, **values), Settings(home=Path()), START).state == state
