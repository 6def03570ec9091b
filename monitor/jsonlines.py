"""Reads JSON Lines files of texts, for prediction and training."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitor.errors import InputError


def records(path: Path, *required: str) -> Iterator[dict[str, Any]]:
    """Each object of the file. Blank lines are passed over; a line without the required text fields is an error."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError) as error:
                    raise InputError(f"{path}, line {number} is not JSON in UTF-8. Give one object a line.") from error
                for name in required:
                    if not isinstance(record, dict) or not isinstance(record.get(name), str):
                        raise InputError(f'{path}, line {number} has no string "{name}". Add it, or remove the line.')
                yield record
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
