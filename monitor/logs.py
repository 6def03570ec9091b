"""Structured logs on standard error. A record holds an `action`, counts and row numbers: no text, handle or token."""

import io
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from monitor.errors import MonitorError

TELLTALES = ("praw", "prawcore", "urllib3", "apprise")  # their records hold URLs, and so handles and tokens


class _StandardError(io.TextIOBase):
    """A record that cannot be written is lost. Raising would undo the score or the alert that it tells of."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()
        return len(text)


def _without_message(_logger: WrappedLogger, _level: str, record: EventDict) -> EventDict:
    """An exception's message can quote a post, so only its type and its place are kept."""
    if info := record.pop("exc_info", None):
        error = info[1] if isinstance(info, tuple) else info if isinstance(info, BaseException) else sys.exception()
        frames = traceback.extract_tb(error.__traceback__) if error else []
        record.update(error=type(error).__name__, at=[f"{frame.filename}:{frame.lineno}" for frame in frames[-4:]])
    return record


def describe_error(error: Exception) -> str:
    """Return the message of the product's own errors, and only the type of others, which can quote a post."""
    return str(error) if isinstance(error, MonitorError) else type(error).__name__


@contextmanager
def failures_logged(action: str, **fields: object) -> Iterator[None]:
    """Log a failure and carry on. Only the product's own errors are safe to quote."""
    try:
        yield
    except MonitorError as error:
        structlog.get_logger().error(action, cause=str(error), **fields)
    except Exception as error:
        structlog.get_logger().error(action, exc_info=error, **fields)


def configure(level: str) -> None:
    """JSON Lines, or aligned text on a terminal. Libraries' records take the same form, from warnings up."""
    renderer: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(event_key="action")
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _without_message,
        structlog.processors.EventRenamer("action"),
        renderer,
    ]
    stream = cast(TextIO, _StandardError())
    structlog.configure(
        steps,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(stream),
    )
    handler = logging.StreamHandler(stream)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *steps]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in TELLTALES:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    logging.captureWarnings(True)
    sys.excepthook = lambda *info: structlog.get_logger().error("crashed", exc_info=info)
