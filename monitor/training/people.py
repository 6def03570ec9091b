"""WU3D and SWDD: Weibo users, each labelled as depressed or not. Every post takes its author's label."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.jsonlines import records
from monitor.sources import weibo

DEPRESSED, ORDINARY = "depressed", "ordinary"


def recognises(start: str) -> bool:
    """From the start of a file."""
    return bool(re.search(r'"tweets"\s*:', start))


def _text(tweet: dict[str, Any]) -> str:
    if "tweet_content" in tweet:
        return "" if tweet["tweet_content"] == "无" else weibo.own_text(tweet["tweet_content"])[0]
    return weibo.own_text(tweet["text"])[0]


def rows(path: Path, start: str) -> Iterator[dict[str, Any]]:
    try:
        for number, person in enumerate(json.loads(path.read_bytes()) if start.startswith("[") else records(path)):
            label = person["label"]["depressed"] if isinstance(person["label"], dict) else int(person["label"])
            mark = zlib.crc32(ascii(person["tweets"]).encode())  # two files may have one name
            who = {"person": f"{path.name} {number} {mark:08x}", "label": DEPRESSED if label else ORDINARY}
            for tweet in person["tweets"]:
                yield who | {"text": _text(tweet), "created_utc": tweet.get("posting_time", tweet.get("post_time"))}
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not laid out as WU3D or SWDD is ({type(error).__name__}: {error}).") from None
