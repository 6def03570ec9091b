"""The Celery app, and the daemon's end of it."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu.exceptions import KombuError
from kombu.utils.url import parse_url
from redis import RedisError

from monitor.errors import BrokerError
from monitor.settings import Settings

TASK, QUEUE = "monitor.score_pending", "monitor.scoring"
WAKE_AT_ONCE = 4


def _url(settings: Settings) -> tuple[str, str]:
    """The broker's URL, and its address without credentials."""
    if not settings.broker_url:
        raise BrokerError("A worker needs MONITOR_BROKER_URL. Without a broker, `monitor run` scores posts itself.")
    url = settings.broker_url.get_secret_value()
    try:
        parts = urlsplit(url)
        # An unencoded "/", "?", "#" or ";" ends the address early, and part of the password would be shown as the host.
        is_unambiguous = "@" not in parts.path + parts.query and not {"#", ";"} & set(url)
        if parts.scheme in ("redis", "rediss") and parts.hostname and is_unambiguous:
            parse_url(url)
            return url, f"{parts.hostname}:{parts.port or 6379}"
    except KeyError:
        raise BrokerError("ssl_cert_reqs in MONITOR_BROKER_URL has an unknown value. Remove it.") from None
    except ValueError:
        pass
    raise BrokerError(
        "MONITOR_BROKER_URL is not a Redis URL. Write redis://:PASSWORD@HOST:PORT/0, "
        "with signs in the password percent-encoded."
    )


def _create_app(url: str) -> Celery:
    app = Celery("monitor", broker=url, set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        # kombu's default is CERT_NONE. ssl_* parameters in the URL replace this, and redis-py then verifies by default.
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if urlsplit(url).scheme == "rediss" else None,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": 10,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
            "health_check_interval": 10,
            "max_retries": 1,
        },
        worker_prefetch_multiplier=1,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


class Broker:
    def __init__(self, settings: Settings) -> None:
        url, self.address = _url(settings)
        self.app = _create_app(url)

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            with self.app.connection_for_write() as connection:
                yield connection.ensure_connection(max_retries=0)
        except (KombuError, RedisError, OSError, ValueError) as error:
            raise BrokerError(
                f"Cannot use the broker at {self.address}: {str(error).rstrip('.')}. "
                "Check that Redis runs, and MONITOR_BROKER_URL. Pending posts stay in the database."
            ) from None

    def check(self) -> None:
        with self._connection():
            pass

    def work(self) -> int:
        """Wake idle workers. While messages lie unread there are none, so messages never pile up."""
        with self._connection() as connection:
            if not connection.default_channel.queue_declare(QUEUE).message_count:
                for _ in range(WAKE_AT_ONCE):
                    self.app.send_task(TASK, connection=connection)
        return 0
