"""How much of a person we can see. It is apart from risk: missing data is never a low score."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.settings import Settings
from monitor.sources import setbacks
from monitor.store.overview import Account, Sight

# From the least visible to the most.
STATES = [
    "authorisation expired",
    "unavailable",
    "nothing visible",
    "unsupported language",
    "stale export",
    "possible gap",
    "quiet",
    "collecting",
]
SEEN = ("quiet", "collecting")
OVERDUE = timedelta(hours=6)  # beyond the interval
TOKEN_WARNING = timedelta(days=7)
COLLECTION_OVERDUE, TOKEN_ENDING = "collection is overdue", "authorisation ends soon"


@dataclass(frozen=True, slots=True)
class Coverage:
    state: str
    seen_until: datetime | None
    why: str | None = None

    @property
    def is_poor(self) -> bool:
        """Whether someone who consents cannot be fully seen."""
        return self.state in STATES and self.state not in SEEN


def _from_api(account: Account, settings: Settings, now: datetime) -> tuple[str, str | None]:
    recent = now - timedelta(days=settings.stale_days)
    if account.problem in (setbacks.EXPIRED, setbacks.REMOVED):
        return "authorisation expired", account.problem
    if account.token_expires_at and account.token_expires_at <= now:
        return "authorisation expired", setbacks.EXPIRED
    if account.problem in (setbacks.UNAVAILABLE, setbacks.FAILING, setbacks.TOKEN_REFUSED):
        return "unavailable", account.problem
    if account.problem == setbacks.HIDDEN or not account.succeeded_at:
        return "nothing visible", "hidden or empty profile"
    if now - account.succeeded_at > timedelta(minutes=settings.collect_minutes) + OVERDUE:
        return "possible gap", COLLECTION_OVERDUE
    if account.gap_until and account.gap_until > recent:
        return "possible gap", "posts may have been missed"
    return "collecting" if account.posted_at and account.posted_at > recent else "quiet", None


def of_account(account: Account, settings: Settings, now: datetime) -> Coverage:
    fresh = account.seen_until and now - account.seen_until <= timedelta(days=settings.stale_days)
    tried = account.succeeded_at or account.problem
    # Files that go beyond the API's last sight speak for the account, but not against a problem that it reports.
    by_file = fresh and not account.problem and account.seen_until > (account.succeeded_at or now) + OVERDUE  # type: ignore[operator]
    if tried and not by_file:
        state, why = _from_api(account, settings, now)
        ending = account.token_expires_at and now < account.token_expires_at <= now + TOKEN_WARNING
        pressing = why == COLLECTION_OVERDUE or state == "unavailable"
        return Coverage(state, account.seen_until, TOKEN_ENDING if ending and not pressing else why)
    unauthorised = account.platform == "weibo" and settings.collects("weibo") and not account.token_expires_at
    why = "not authorised yet" if unauthorised else None
    state = "collecting" if fresh else "stale export" if account.seen_until else "nothing visible"
    return Coverage(state, account.seen_until, why)


def coverage(user: Sight, settings: Settings, now: datetime) -> Coverage:
    """That of the user's least visible account."""
    each = [of_account(account, settings, now) for account in user.accounts]
    oldest = min((one.seen_until for one in each if one.seen_until), default=None)
    if user.consent != "active":
        return Coverage(user.consent if user.consent == "paused" else "consent ended", oldest)
    if user.often_unsupported:
        each.append(Coverage("unsupported language", oldest))
    worst = min(each, key=lambda one: STATES.index(one.state))
    if worst.state == "nothing visible" and not worst.seen_until and oldest:
        return Coverage("possible gap", oldest, worst.why or "one account was never seen")
    state = "collecting" if worst.state == "quiet" and any(one.state == "collecting" for one in each) else worst.state
    return Coverage(state, oldest, worst.why or next((one.why for one in each if one.why), None))
