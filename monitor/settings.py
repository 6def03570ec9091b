"""Settings, from one TOML file and from MONITOR_* variables, which win."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from datetime import time
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from monitor.errors import InputError

PREFIX = "MONITOR_"
SAFE_URL = r"^(https://[^/\s]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/\S*)?$"
CREDENTIALS = {
    "reddit": ("reddit_client_id", "reddit_client_secret", "reddit_operator"),
    "weibo": ("weibo_client_id", "weibo_client_secret", "weibo_redirect_uri"),
}

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = rf"({'|'.join(WEEKDAYS)})(?:day|s|sday|nesday|r|rs|rsday|urday)?\b"
_TIME = r"(\d\d?)(?:[:.]?(\d\d))?\s*([ap]m)?"
_DAY_RANGE, _TIME_RANGE = re.compile(rf"{_DAY}(?:-{_DAY})?"), re.compile(rf"{_TIME}-{_TIME}(?!\d)")


class BusinessPeriod(NamedTuple):
    weekdays: frozenset[int]  # on which it starts; Monday is 0
    start: time
    end: time  # on the next day, unless it is after `start`


def _parse_time(hour: str, minute: str | None, meridiem: str | None) -> time:
    if int(hour) > (12 if meridiem else 24) or int(minute or 0) > 59:
        raise ValueError(f"{hour}:{minute or '00'}{meridiem or ''} is not a time of day")
    return time(int(hour) % 12 + (12 if meridiem == "pm" else 0) if meridiem else int(hour) % 24, int(minute or 0))


def _parse_periods(clause: str) -> list[BusinessPeriod]:
    """Parse time ranges and the weekdays on which they apply. With no weekday, they apply daily."""
    times = _TIME_RANGE.findall(clause)
    if not times or _TIME_RANGE.sub("", _DAY_RANGE.sub("", clause)).strip(" ,:"):
        raise ValueError(f'expected hours such as "09:00-17:00" or "Mon-Fri 09:00-17:00; Sat 9-12", got {clause!r}')
    weekdays = set[int]()
    for first, last in _DAY_RANGE.findall(clause):
        day_count = (WEEKDAYS.index(last or first) - WEEKDAYS.index(first)) % 7 + 1
        weekdays |= {(WEEKDAYS.index(first) + offset) % 7 for offset in range(day_count)}
    periods = []
    for groups in times:
        start, end = _parse_time(*groups[:3]), _parse_time(*groups[3:])
        if end < start and start.hour <= 12 and len(groups[3]) == 1 and not groups[5]:  # as in "9-5"
            end = end.replace(hour=end.hour + 12)
        periods.append(BusinessPeriod(frozenset(weekdays or range(7)), start, end))
    return periods


def parse_business_hours(text: str) -> tuple[BusinessPeriod, ...]:
    text = re.sub(r"\s*(?:[-\u2010-\u2015~至到]|\bto\b)\s*", "-", unicodedata.normalize("NFKC", text).lower())
    text = re.sub(rf"({_TIME_RANGE.pattern})\s*,\s*(?={_DAY}.*\d)", r"\1;", text)  # a comma before the next weekdays
    return tuple(period for clause in text.split(";") if clause.strip() for period in _parse_periods(clause.strip()))


class Settings(BaseModel):
    """config/monitor.toml explains each one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    home: Path
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    secret_key: SecretStr | None = Field(default=None, min_length=32)
    timezone: ZoneInfo = ZoneInfo("UTC")
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int | None = Field(default=None, ge=1)
    encoder_directory: Path | None = None
    batch_posts: int = Field(default=512, ge=1, le=10_000)
    lease_seconds: float = Field(default=120, ge=1)
    poll_seconds: float = Field(default=2, gt=0)
    worker_wait_seconds: float = Field(default=60, gt=0)
    stale_days: int = Field(default=7, ge=1)
    inbox: Path | None = None
    inbox_quiet_seconds: float = Field(default=60, ge=0)
    replay_days: int = Field(default=14, ge=0, le=365)
    collect_minutes: float = Field(default=15, gt=0, le=1440)
    request_seconds: int = Field(default=15, ge=1)
    reddit_client_id: str | None = None
    reddit_client_secret: SecretStr | None = None
    reddit_operator: str | None = Field(default=None, pattern=r"^(/?u/)?[\w-]+$")
    reddit_calls_per_minute: int = Field(default=90, ge=1)
    reddit_url: str = Field(default="https://www.reddit.com", pattern=SAFE_URL)
    reddit_api_url: str = Field(default="https://oauth.reddit.com", pattern=SAFE_URL)
    weibo_client_id: str | None = Field(default=None, coerce_numbers_to_str=True)
    weibo_client_secret: SecretStr | None = None
    weibo_redirect_uri: str | None = None
    weibo_calls_per_day: int = Field(default=100, ge=1)
    weibo_calls_per_minute: int = Field(default=240, ge=1)
    weibo_url: str = Field(default="https://api.weibo.com", pattern=SAFE_URL)
    language: Literal["en", "zh"] = "en"
    public_url: str = Field(default="http://127.0.0.1:8350", pattern=SAFE_URL)
    reports_only: bool = False
    escalate_minutes: float = Field(default=15, gt=0)
    same_day_escalate_hours: float = Field(default=4, gt=0, le=24)
    business_hours: tuple[BusinessPeriod, ...] = ()
    digest_time: time = time(8)
    report_time: time = time(2)
    retention_days: int = Field(default=90, ge=1, le=36_500)
    crisis_procedure: str | None = None
    trusted_proxy: str = "127.0.0.1"
    check_seconds: float = Field(default=60, gt=0)
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(default=9350, ge=0, le=65535)
    heartbeat_url: SecretStr | None = None
    heartbeat_file: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("log_level", "device", "language", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("digest_time", "report_time", mode="before")
    @classmethod
    def _time_of_day(cls, value: object) -> object:
        if isinstance(value, time):
            return value
        if not (found := re.fullmatch(r"(\d\d?):(\d\d)(:\d\d)?", str(value))):
            raise ValueError('write it as "HH:MM"')
        return time(int(found[1]), int(found[2]))

    @field_validator("business_hours", mode="before")
    @classmethod
    def _parse_business_hours(cls, value: object) -> object:
        if not isinstance(value, str):
            raise ValueError('write it as one string, such as "Mon-Fri 09:00-17:00"')
        return parse_business_hours(value)

    @field_validator("public_url", "reddit_url", "reddit_api_url", "weibo_url")
    @classmethod
    def _without_last_slash(cls, url: str) -> str:
        return url.rstrip("/")

    @property
    def inbox_folder(self) -> Path:
        return self.inbox.expanduser() if self.inbox else self.home / "inbox"

    def collects(self, platform: str) -> bool:
        return all(getattr(self, name) for name in CREDENTIALS[platform])


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}. Check MONITOR_CONFIG.") from error
    except ValueError as error:
        raise InputError(f"The settings file {path} is not TOML in UTF-8: {error}. Correct it.") from error


def load(environment: Mapping[str, str] = os.environ) -> Settings:
    variables = {name[len(PREFIX) :].lower(): v for name, v in environment.items() if name.startswith(PREFIX) and v}
    home = variables["home"] = str(Path(variables.get("home") or user_data_path("monitor")).expanduser())
    named = variables.pop("config", None)
    path = Path(named or Path(home, "monitor.toml"))
    written = _read(path) if named or os.path.isfile(path) else {}  # noqa: PTH113 (Path.is_file can raise)
    if "home" in written:
        raise InputError(f"{path} sets home, which only MONITOR_HOME can. Remove the line.")
    try:
        chosen = Settings.model_validate(written | variables)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        where = PREFIX + key.upper() if key in variables else f"{key} in {path}"
        if first.get("ctx", {}).get("pattern") == SAFE_URL:
            raise InputError(f"The setting {where} must start with https://, unless it names this machine.") from None
        if first["type"] != "extra_forbidden":
            raise InputError(f"The setting {where} is wrong: {first['msg']}.") from None
        close = get_close_matches(key, Settings.model_fields, 1)
        raise InputError(
            f"{where} is not a setting. {f'Did you mean {close[0]}?' if close else 'Remove it.'}"
        ) from None
    for names in CREDENTIALS.values():
        if 0 < len(missing := [name for name in names if not getattr(chosen, name)]) < len(names):
            raise InputError(f"The setting {missing[0]} is missing. Give all of {', '.join(names)}, or none.")
    return chosen
