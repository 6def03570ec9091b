"""The real command line, with stand-ins for the models and the clock, and a way to stop it at a chosen place.

FAULTS_FOLDER     holds the file `ahead`: the seconds by which every process's clock is ahead
FAULTS_HOLD       "NAME N": after the Nth call of that function, or of `score`, wait until the test lets go
FAULTS_FAIL       a function that raises an error which quotes its arguments, as a bug might
FAULTS_CONSTANTS  JSON: constants to replace, by name; a duration is in seconds
FAULTS_PACE       the seconds that a batch takes
FAULTS_MODELS     "real" keeps the models
"""

import json
import os
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import spelled_out

from monitor import clock, scoring
from monitor.cli import main

FOLDER = Path(os.environ["FAULTS_FOLDER"])


def now():
    return datetime.now(UTC) + timedelta(seconds=float((FOLDER / "ahead").read_text()))


def stand_in(texts):
    """Like `spelled_out`, and "deadly" kills the process, as a crash in native code would."""
    if any("deadly" in text for text in texts):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(float(os.environ.get("FAULTS_PACE", 0)))
    return spelled_out(texts)


def holding(function, nth):
    calls = count(1)

    def held(*arguments, **options):
        result = function(*arguments, **options)
        if next(calls) == nth:
            (sign := FOLDER / f"held-{os.getpid()}").touch()
            while sign.exists():
                time.sleep(0.02)
        return result

    return held


def failing(*arguments):
    raise ValueError(arguments)


def replace(name, value):
    owner, _, attribute = name.rpartition(".")
    assert hasattr(resolve_name(owner), attribute), name
    setattr(resolve_name(owner), attribute, value)


def prepare():
    clock.now = now
    if os.environ.get("FAULTS_MODELS") != "real":
        scoring.load_scorer = lambda *_: stand_in
        sys.modules["monitor.models.device"] = SimpleNamespace(choose=lambda _: "cpu")  # it would import torch
    for name, value in json.loads(os.environ.get("FAULTS_CONSTANTS", "{}")).items():
        replace(name, timedelta(seconds=value) if isinstance(resolve_name(name), timedelta) else value)
    if name := os.environ.get("FAULTS_FAIL"):
        replace(name, failing)
    match os.environ.get("FAULTS_HOLD", "").split():
        case ["score", nth]:
            load = scoring.load_scorer
            scoring.load_scorer = lambda *arguments: holding(load(*arguments), int(nth))
        case [name, nth]:
            replace(name, holding(resolve_name(name), int(nth)))


prepare()
main(prog_name="monitor")
