"""Posts, and their way through the queue to a score."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)

from monitor.store.tables.base import BigId, Instant, create_post_column, create_user_column, metadata

IS_VERSION = text("version_of IS NOT NULL")
IS_EDITED = text("former <> '' AND gone IS NULL")

posts = Table(
    "posts",
    metadata,
    Column("id", BigId, primary_key=True),
    create_user_column(),
    Column("platform", Text, nullable=False),
    Column("post_id", Text, nullable=False),  # the platform's, a table's own, or a generated one
    Column("created_at", Instant, nullable=False),
    Column("edited_at", Instant),
    Column("stored_at", Instant, nullable=False),
    Column("text", Text, nullable=False),
    Column("truncated", Boolean, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("former", Text, nullable=False),  # digests of the texts that this one replaced
    Column("gone", Text),  # why the text was erased: deleted, removed or expired
    Column("is_submission", Boolean, nullable=False, server_default=false()),
    Column("fingerprint", BigInteger),  # see store/fingerprints.py
    Column("version_of", Text),  # for a version that is not the current one, the current row's post_id
    UniqueConstraint("post_id", "platform", "user_id"),
    Index(None, "fingerprint"),
    Index("edited_posts", "user_id", sqlite_where=IS_EDITED, postgresql_where=IS_EDITED),
    Index("post_versions", "user_id", sqlite_where=IS_VERSION, postgresql_where=IS_VERSION),
    Index(None, "user_id"),
    sqlite_autoincrement=True,
)

LEASED = text("leased_until IS NOT NULL")
IS_DELETED = text("deleted_at IS NOT NULL")

# A post with text is here until its present text has a score, and again for a new model's.
queue = Table(
    "queue",
    metadata,
    create_post_column(),
    create_user_column(),
    Column("created_at", Instant, nullable=False),  # when this version was written
    Column("characters", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("lease", Text),
    Column("leased_until", Instant),
    Column("queued_at", Instant),
    Column("fresh", Boolean, nullable=False, server_default=true()),  # false while an earlier model's score will do
    Column("leased_at", Instant),
    Column("deleted_at", Instant),  # the post is deleted, and its text is kept only until it has a score
    Index(None, "fresh", "created_at"),
    Index("pending_deletions", "deleted_at", sqlite_where=IS_DELETED, postgresql_where=IS_DELETED),
    Index("leases", "leased_until", sqlite_where=LEASED, postgresql_where=LEASED),
    Index(None, "user_id"),
)

UNSUPPORTED = text("language = 'other'")
REDUCED = text("reduced")

scores = Table(
    "scores",
    metadata,
    create_post_column(),
    create_user_column(),
    Column("created_at", Instant, nullable=False),  # when this version was written
    Column("revision", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("language", Text, nullable=False),
    Column("suicide", Double, nullable=False),
    Column("depression", Double, nullable=False),
    Column("suicide_hits", Integer, nullable=False),
    Column("depression_hits", Integer, nullable=False),
    Column("emotion", Text),
    # Where in the text the passage lies that drove each score, if the score is high enough to have one.
    Column("suicide_start", Integer),
    Column("suicide_end", Integer),
    Column("depression_start", Integer),
    Column("depression_end", Integer),
    Column("polarity", Double),
    Column("switch", Integer, nullable=False, server_default="0"),  # the last switch of models before it was made
    Column("acute", Double),
    Column("self_harm", Double),
    Column("self_harm_hits", Integer, nullable=False, server_default="0"),
    Column("self_harm_start", Integer),
    Column("self_harm_end", Integer),
    Column("stage", Integer, nullable=False, server_default="1"),  # the stage of the cascade that decided
    Column("reduced", Boolean, nullable=False, server_default=false()),  # the second stage has yet to score it
    Index(None, "user_id", "created_at"),
    Index("reduced_scores", "user_id", sqlite_where=REDUCED, postgresql_where=REDUCED),
    Index("unsupported_scores", "user_id", sqlite_where=UNSUPPORTED, postgresql_where=UNSUPPORTED),
)

# An import in progress, for each user that it has reached. The rows of a dead import expire.
imports = Table(
    "imports",
    metadata,
    create_user_column(primary_key=True),
    Column("token", Text, primary_key=True),
    Column("expires_at", Instant, nullable=False),
)
