"""The latest checks, for Prometheus."""

from collections.abc import Sequence
from datetime import datetime

import structlog
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from monitor.operation.health import Check
from monitor.settings import Settings

log = structlog.get_logger()


class Metrics:
    def __init__(self, settings: Settings) -> None:
        registry = CollectorRegistry()
        self.ok = Gauge("monitor_check_ok", "1 while a check of `monitor status` passes", ["check"], registry=registry)
        self.value = Gauge("monitor_check_value", "Its count, or its age in seconds", ["check"], registry=registry)
        self.at = Gauge("monitor_checked_timestamp_seconds", "When the checks last ran", registry=registry)
        self.shown = set[str]()
        try:
            if settings.metrics_port:
                start_http_server(settings.metrics_port, settings.metrics_host, registry)
        except OSError as error:  # a second daemon on one host must still run
            log.warning("metrics_not_served", port=settings.metrics_port, cause=error.strerror)

    def show(self, checks: Sequence[Check], now: datetime) -> None:
        names = {check.check for check in checks}
        for gone in self.shown - names:  # some checks are listed only while they fail
            self.ok.remove(gone)
            self.value.remove(gone)
        self.shown = names
        for check in checks:
            self.ok.labels(check.check).set(check.ok)
            if check.value is not None:
                self.value.labels(check.check).set(check.value)
        self.at.set(now.timestamp())
