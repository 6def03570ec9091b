"""The one task, and the worker that runs it."""

import os
import socket

import structlog
from celery import signals
from celery.exceptions import WorkerShutdown

from monitor import clock, logs, scoring
from monitor.detection import EncoderFetcher
from monitor.errors import ModelError
from monitor.models import device
from monitor.operation.heartbeat import Pulse
from monitor.settings import Settings
from monitor.store.database import Database
from workers.app import TASK, Broker

HEARTBEAT_SECONDS = 10

log = structlog.get_logger()


def serve(database: Database, settings: Settings) -> int:
    """Run a worker until it is stopped, and return its exit code.

    It is one process with no children: the models load once, CUDA is never forked, and more workers are more commands.
    """
    broker = Broker(settings)
    broker.check()
    score, pulse, card = (
        scoring.load_scorer(settings, database, False),
        Pulse("worker", database, settings),
        device.choose(settings.device),
    )

    def beat() -> None:
        with logs.failures_logged("heartbeat_failed"):
            pulse.beat(clock.now(), str(card))

    def score_pending() -> None:
        # A task is one batch, so that a worker that is told to stop does so soon.
        with logs.failures_logged("task_failed"):  # Celery would log the message, which can quote a post
            try:
                if scoring.score_batch(database, score, settings, clock.now):
                    broker.app.send_task(TASK)
            except ModelError as error:  # such as a dead CUDA context, which only a new process recovers from
                log.error("worker_failed", cause=str(error))
                raise WorkerShutdown(1) from None

    def ready(**_: object) -> None:
        beat()
        EncoderFetcher(database, settings, clock.now).start()
        worker.timer.call_repeatedly(HEARTBEAT_SECONDS, beat)
        log.info("worker_ready")

    broker.app.task(name=TASK)(score_pending)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # which keeps Celery from setting up its own
    signals.worker_ready.connect(ready, weak=False)
    worker = broker.app.Worker(
        hostname=f"monitor-{os.getpid()}@{socket.gethostname()}",
        pool="solo",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    with logs.failures_logged("heartbeat_failed"):
        pulse.stop()
    return int(worker.exitcode or 0)
