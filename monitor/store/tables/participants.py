"""Participants, their consent and their accounts."""

from sqlalchemy import Column, Date, Double, Index, Integer, Table, Text, UniqueConstraint

from monitor.store.tables.base import Instant, create_user_column, metadata

users = Table(
    "users",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("cohort", Text),
    Column("case_worker", Text, index=True),
    Column("consent_ref", Text, nullable=False),
    Column("consent_date", Date, nullable=False),
    Column("consent_from", Date, nullable=False),
    Column("consent_until", Date),
    # The consented days as instants, fixed at enrolment, so that every process draws the same line.
    Column("starts_at", Instant, nullable=False),
    Column("ends_at", Instant, nullable=False),
    Column("due_at", Instant, nullable=False, index=True),  # for the next assessment
    Column("moved_from", Text),  # unused: migration 0007 copies it to `superseded_values`
    Column("halted", Text),  # paused or withdrawn
    Column("timezone", Text),  # of the consented days; null for the service's
    sqlite_autoincrement=True,
)

# The consents that preceded the one in `users`. Each still covers its own period.
earlier_consents = Table(
    "earlier_consents",
    metadata,
    Column("id", Integer, primary_key=True),
    create_user_column(),
    Column("consent_date", Date, nullable=False),
    Column("consent_ref", Text, nullable=False),
    Column("starts_at", Instant, nullable=False),
    Column("ends_at", Instant, nullable=False),
    Index(None, "user_id"),
)

# Values that an enrolment field has had. A roster cannot restore one.
superseded_values = Table(
    "superseded_values",
    metadata,
    create_user_column(primary_key=True),
    Column("field", Text, primary_key=True),
    Column("value", Text, primary_key=True),
)

# Posts written while consent was paused or withdrawn are never stored.
pauses = Table(
    "pauses",
    metadata,
    create_user_column(primary_key=True),
    Column("starts_at", Instant, primary_key=True),
    Column("ends_at", Instant),
)

accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    create_user_column(),
    Column("platform", Text, nullable=False),
    Column("handle", Text, nullable=False),  # a Reddit name in lower case, or a Weibo uid
    Column("seen_until", Instant),
    Column("posted_at", Instant),  # its newest post
    # The rest is for collecting from the platform's API.
    Column("due_at", Instant),  # at once if null
    Column("paused_until", Instant),  # not even on demand: the platform said to wait, or a collector holds it
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("problem", Text),
    Column("succeeded_at", Instant),
    Column("interval_minutes", Double),  # between the last two successes
    Column("collected_from", Instant),  # how far back the backfill went
    Column("gap_from", Instant),
    Column("gap_until", Instant),
    Column("rechecked_at", Instant),
    Column("token", Text),  # encrypted
    Column("token_expires_at", Instant),
    Column("invitation", Text),  # the `state` of a link to authorise
    Column("invited_at", Instant),
    Column("calls_on", Date),
    Column("calls", Integer, nullable=False, server_default="0"),
    Column("scheduled_at", Instant),  # when due_at or paused_until was written
    UniqueConstraint("platform", "handle"),
    UniqueConstraint("user_id", "platform"),
    Index(None, "platform", "due_at"),
    sqlite_autoincrement=True,
)

# The quota that all accounts of a platform share, and what is wrong with it as a whole.
platforms = Table(
    "platforms",
    metadata,
    Column("platform", Text, primary_key=True),
    Column("minute", Instant),
    Column("calls", Integer, nullable=False),
    Column("paused_until", Instant),
    Column("problem", Text),
)

# Keyed hashes of deleted posts and erased accounts.
tombstones = Table(
    "tombstones",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("made_on", Date, nullable=False),
)
