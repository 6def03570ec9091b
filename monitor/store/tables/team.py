"""Staff, what they must acknowledge, and the messages to them."""

from sqlalchemy import JSON, Boolean, Column, ForeignKey, Integer, Table, Text

from monitor.store.tables.base import Instant, create_staff_column, create_user_column, metadata

staff = Table(
    "staff",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("language", Text, nullable=False),
    Column("on_call", Boolean, nullable=False),
    Column("operator", Boolean, nullable=False),
    Column("backup_id", ForeignKey("staff.id", ondelete="SET NULL")),
    Column("cover_id", ForeignKey("staff.id", ondelete="SET NULL")),
    Column("away_until", Instant),
    Column("channels", Text),  # encrypted, since their addresses hold passwords
    Column("channel_kinds", Text),
    Column("password_hash", Text),
    Column("invitation", Text),  # a digest of the link to set a password
    Column("invited_at", Instant),
    sqlite_autoincrement=True,
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    create_staff_column(),
    Column("expires_at", Instant, nullable=False),
)

# An alert, or the notice that replaces it, until someone acknowledges it. A notice outlives an erased user's alert.
duties = Table(
    "duties",
    metadata,
    Column("alert", Integer, primary_key=True, autoincrement=False),
    Column("user_id", ForeignKey("users.id", ondelete="SET NULL"), index=True),
    Column("case_worker", Text),  # once the user is erased
    Column("priority", Text, nullable=False),
    Column("notice", Text),
    Column("since", Instant, nullable=False),
    Column("announce_at", Instant, index=True),  # while there is news that nobody was told
    Column("escalate_at", Instant, index=True),
    Column("step", Integer, nullable=False),
    Column("holder", Text),
)

# Whom an alert was escalated to, and who may therefore see it.
contacts = Table(
    "contacts",
    metadata,
    create_staff_column(primary_key=True),
    Column("alert", Integer, primary_key=True),
    Column("expires_at", Instant),  # set for the outgoing assignee of a hand-over
)

# The stored result of `notify.assignment.resolve_assignment`, for each unresolved alert and each notice of erasure.
assignments = Table(
    "assignments",
    metadata,
    Column("alert", Integer, primary_key=True, autoincrement=False),
    Column("basis", Text, nullable=False),
    *(
        Column(name, ForeignKey("staff.id", ondelete="SET NULL"))
        for name in ("owner_id", "assignee_id", "notified_id", "first_contact_id")
    ),
)

# Posts that will not be scored, until a case worker acknowledges the count.
post_notices = Table(
    "post_notices",
    metadata,
    create_user_column(primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("post_count", Integer, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("notified_id", ForeignKey("staff.id", ondelete="SET NULL")),
    Column("is_acknowledged", Boolean, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    create_staff_column(),
    Column("message", JSON, nullable=False),  # numbers and counts only
    Column("created_at", Instant, nullable=False),
    Column("due_at", Instant, index=True),  # null once there is nothing left to try
    Column("attempts", Integer, nullable=False),
    Column("reached", Text, nullable=False),  # digests of the channels that took it
    Column("delivered_at", Instant),
    Column("problem", Text),
)
