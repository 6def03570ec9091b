"""Thresholds, assessments and alerts."""

from uuid import uuid4

from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, Table, Text, false, text

from monitor.store.tables.base import Instant, create_alert_column, create_post_column, create_user_column, metadata

thresholds = Table(
    "thresholds",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("risk", Text, primary_key=True),
    Column("settings", JSON, nullable=False),
    # For settings that make suicide or self-harm alerts harder to raise.
    Column("reason", Text),
    Column("ends_at", Instant),
)

assessments = Table(
    "assessments",
    metadata,
    create_user_column(primary_key=True),
    Column("risk", Text, primary_key=True),
    Column("score", Double, nullable=False),
    Column("global_part", Double, nullable=False),
    Column("local_part", Double, nullable=False),
    Column("posts", Integer, nullable=False),
    Column("assessed_at", Instant, nullable=False),
    Column("week_before", Double),
)

# A user is here from a failed assessment until a successful one.
assessment_failures = Table(
    "assessment_failures",
    metadata,
    create_user_column(primary_key=True),
    Column("error", Text, nullable=False),  # the exception's type; its message could quote a post
)

UNRESOLVED = text("state <> 'resolved'")

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    create_user_column(),
    Column("risk", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("priority", Text, nullable=False),
    Column("score", Double, nullable=False),
    Column("global_part", Double, nullable=False),
    Column("local_part", Double, nullable=False),
    Column("threshold", Double, nullable=False),
    Column("opened_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("version", Integer, nullable=False, server_default="1"),  # rises with new evidence or a higher priority
    Column("reviewed_version", Integer, nullable=False, server_default="0"),
    Column("notice", Text),  # how consent stopped, once the case worker has a notice of it
    Column("acknowledged_at", Instant),
    Column("acknowledged_by", Text),
    Column("resolved_at", Instant),
    Column("resolved_by", Text),
    Column("outcome", Text),
    Column("acute", Boolean, nullable=False, server_default=false()),  # some evidence shows a plan or an act
    Column("uid", Text, default=lambda: uuid4().hex),  # unlike `id`, never reused after a restore
    Column("change_count", Integer, nullable=False, server_default="0"),
    Index(None, "user_id"),
    Index("one_open_alert", "user_id", "risk", unique=True, sqlite_where=UNRESOLVED, postgresql_where=UNRESOLVED),
    sqlite_autoincrement=True,
)

evidence = Table(
    "evidence",
    metadata,
    create_alert_column(primary_key=True),
    create_post_column(),
    Column("revision", Integer, primary_key=True),
    Column("probability", Double, nullable=False),
    # As it was scored: a later edit must not change or hide what raised the alert.
    Column("text", Text, nullable=False),
    Column("truncated", Boolean, nullable=False),
    Column("model", Text, nullable=False),
    Column("passage_start", Integer),
    Column("passage_end", Integer),
    Column("terms", JSON(none_as_null=True)),
    Column("version", Integer, nullable=False, server_default="1"),  # the alert's, when this joined it
    Column("erased", Text),
    Column("acute", Boolean, nullable=False, server_default=false()),
    Index(None, "post"),
)

steps = Table(
    "steps",
    metadata,
    Column("id", Integer, primary_key=True),
    create_alert_column(),
    Column("at", Instant, nullable=False),
    Column("actor", Text),  # null for the daemon
    Column("action", Text, nullable=False),
    Column("note", Text),
    Index(None, "alert_id"),
)

exported = Table(
    "exported",
    metadata,
    create_alert_column(primary_key=True),
    Column("destination", Text, primary_key=True),  # a digest, since a file's name can name a person
    Column("revision", Integer, nullable=False, server_default="1"),  # the last `export_revision` that it got
)
