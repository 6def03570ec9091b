"""Tells the operator's contact of a failure that also stops the outbox."""

from uuid import uuid4

import structlog

from monitor.clock import Clock
from monitor.notify import delivery, rota
from monitor.notify.channels import Channel, Letter
from monitor.operation import watch
from monitor.operation.health import Check
from monitor.settings import Settings
from monitor.store.database import Database
from monitor.store.staff import Member

log = structlog.get_logger()


class Lifeline:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self.database, self.settings, self.clock = database, settings, clock
        self.pending: dict[str, tuple[Member, list[Channel]]] = {}  # by message id; the operators come first
        self.operators: list[Member] = []
        self.is_delivered = False

    def renew(self) -> None:
        """Cache the recipients of the next failure, while the database and the key work."""
        with self.database.read() as connection:
            schedule = rota.load(connection, self.clock())
            self.pending = {
                uuid4().hex: (member, delivery.channels_of(connection, self.database, member))
                for member in schedule.get_operator_chain()
            }
        self.operators, self.is_delivered = schedule.operators(), False

    def tell(self, failure: Check) -> None:
        """Tell each operator once, and retry at the next call. If none accepts, try the others until one does."""
        for message_id, (member, channels) in list(self.pending.items()):
            if self.is_delivered and member not in self.operators:
                return
            letter = Letter(message_id, member.name, member.language, watch.message([failure]), self.clock())
            if all(delivery.send_all(channels, letter, self.settings, self.clock).values()):
                log.warning("delivery_failed", message=message_id, staff=member.id)
            else:
                del self.pending[message_id]
                self.is_delivered = True
