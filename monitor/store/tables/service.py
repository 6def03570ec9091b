"""The service's own state, and the audit trail."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from monitor.store.tables.base import BigId, Instant, metadata

# Single facts about the service, such as the day of its last report.
marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigId, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("user_id", ForeignKey("users.id", ondelete="SET NULL"), index=True),
    Column("alert", Integer, index=True),
    Column("version", Integer),
    Column("detail", Text),
)
