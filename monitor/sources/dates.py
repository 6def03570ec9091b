"""Days and times as people type them. One that can be read two ways is refused, not guessed."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from enum import IntEnum
from functools import lru_cache

from dateutil import parser

from monitor.errors import InputError

EPOCH_DIGITS = 10
MIDNIGHT = "T00:00:00"  # how a spreadsheet's date cell ends

_YEAR = re.compile(r"(?<![0-9])[0-9]{4}")
_EPOCH = re.compile(r"([0-9]{10})(?:[0-9]{3}){0,3}(?:[.,][0-9]+)?")  # seconds, down to nanoseconds
_EXPONENTIAL_EPOCH = re.compile(r"[1-4]\.[0-9]{7,}E\+?(?:0?9|12)", re.I)  # precise to under two minutes
_TIME_OF_DAY = re.compile(r"[0-9][:：点时][0-9]|T[0-9]{4}")
_ZONE = re.compile(r"[0-9] ?(?:Z|UTC|GMT|[+-][0-9]{2}:?[0-9]{2})\b")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " ", "时": ":", "点": ":", "分": ":", "秒": " "})
# A part that the text leaves out would come from the default, so two defaults show it up.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


class Precision(IntEnum):
    """How much a value says about a time, from most to least."""

    INSTANT = 0
    LOCAL_TIME = 1
    DATE = 2
    TIME_OF_DAY = 3
    UNKNOWN = 4


def get_precision(value: str) -> Precision:
    if _EPOCH.fullmatch(value) or _EXPONENTIAL_EPOCH.fullmatch(value):
        return Precision.INSTANT
    time_of_day = _TIME_OF_DAY.search(value.removesuffix(MIDNIGHT))
    if not _YEAR.search(value):
        return Precision.TIME_OF_DAY if time_of_day else Precision.UNKNOWN
    if not time_of_day:
        return Precision.DATE
    return Precision.INSTANT if _ZONE.search(value, time_of_day.start()) else Precision.LOCAL_TIME


def is_time(value: str) -> bool:
    try:
        instant(value, UTC)
    except InputError:
        return False
    return True


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is None and name:
        raise InputError("has a zone name, which can mean several. Write an offset, as in +08:00")
    return None if offset is None else timezone(timedelta(seconds=offset))


def _read(typed: str, form: str, *, zones: bool) -> datetime:
    text = unicodedata.normalize("NFKC", typed).strip()
    if len(text) > 60 or not _YEAR.search(text):
        raise InputError(f"is not a date with a four-digit year. Write it as {form}")
    text = re.sub("(上|下)午(.*)", lambda half: f" {half[2]} {'AM' if half[1] == '上' else 'PM'}", text)
    text = re.sub(r":(?!\d)|(?:UTC|GMT)(?=[+-])", " ", text.translate(_CHINESE))  # dateutil turns GMT+8 round
    orders = (False, False) if _YEAR.match(text) else (False, True)
    try:
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, ignoretz=not zones, tzinfos=_zone)
            for default, day_first in zip(_DEFAULTS, orders, strict=True)
        )
    except ValueError, OverflowError:
        raise InputError(f"is not a date. Write it as {form}") from None
    if first.date() != second.date() or (first.utcoffset() and not re.search(r"\d:\d\d.*[+-]|T\d{4}", text)):
        raise InputError(f"is ambiguous or incomplete. Write it as {form}")
    return first


@lru_cache(4096)  # a roster repeats its dates, and each is parsed twice
def day(typed: str) -> date:
    return _read(typed, "YYYY-MM-DD", zones=False).date()


def instant(typed: str, zone: tzinfo) -> datetime:
    """`zone` is that of a time that names none."""
    if len(typed) == EPOCH_DIGITS and typed.isascii() and typed.isdigit():
        return datetime.fromtimestamp(int(typed), UTC)
    text, found = typed.strip(), None
    if _ISO.match(text):
        with suppress(ValueError):  # a hundred times quicker than dateutil
            found = datetime.fromisoformat(f"{text[:-4]}Z" if text.endswith(" UTC") else text)
    elif epoch := _EPOCH.fullmatch(f"{float(text):.0f}" if _EXPONENTIAL_EPOCH.fullmatch(text) else text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    found = found or _read(text, "YYYY-MM-DD HH:MM", zones=True)
    if not 2005 <= found.year < 3000:
        raise InputError("is not in a plausible year")
    return (found if found.tzinfo else found.replace(tzinfo=zone)).astimezone(UTC)
