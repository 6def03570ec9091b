"""Why a platform's API gave no answer. No message holds a handle, a token or a URL."""

from dataclasses import dataclass
from datetime import timedelta

# An account's problems, as `users show` words them.
UNAVAILABLE, EXPIRED, REMOVED = "account unavailable", "authorisation expired", "authorisation removed"
FAILING, HIDDEN = "not answering", "nothing visible"
TOKEN_REFUSED = "token or app refused"
LIMIT_REACHED = "rate limit is reached"


@dataclass
class Setback(Exception):
    cause: str


@dataclass
class AccountSetback(Setback):
    problem: str = FAILING
    wait: timedelta | None = None  # if the platform says how long


@dataclass
class PlatformSetback(Setback):
    """It stops the calls for every account."""

    wait: timedelta


def malformed() -> AccountSetback:
    return AccountSetback("the reply is empty or malformed")
