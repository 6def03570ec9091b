"""Versions and fingerprints of posts. Queues the text that was taken for quotes, and dates scores by their edit."""

import re
from datetime import UTC

import sqlalchemy as sa
from alembic import op

from monitor.sources.post import is_platforms_id, own_words
from monitor.store import fingerprints

revision = "0008"
down_revision = "0007"

PAGE_SIZE = 5000
FORMER_QUOTE = re.compile(r"^ {0,3}>(?!!|[_.]*<).*", re.MULTILINE)

posts = sa.table(
    "posts",
    *map(sa.column, ("id", "user_id", "platform", "post_id", "text", "former", "gone", "fingerprint", "is_submission")),
    *(sa.column(name, sa.DateTime()) for name in ("created_at", "edited_at")),
)
queue = sa.table("queue", *map(sa.column, ("post", "user_id", "created_at", "characters", "attempts", "fresh")))
scores = sa.table("scores", sa.column("post"), sa.column("created_at"))
users = sa.table("users", sa.column("id"), sa.column("ends_at"))


def _backfill_page(connection: sa.Connection, after_id: int) -> int | None:
    """Process the posts that follow `after_id`. Return the last id, or None if there are none."""
    has_digest = posts.c.gone.is_(None) | (posts.c.gone == "expired")
    query = sa.select(posts).where(posts.c.id > after_id, has_digest).order_by(posts.c.id).limit(PAGE_SIZE)
    updates, unscored_ids = [], []
    for row in (rows := connection.execute(query).all()):
        digest = row.former.split()[-1] if row.gone else fingerprints.digest_normalized(row.text, row.platform)
        fingerprint = fingerprints.compute_fingerprint(
            row.user_id, digest, row.created_at.replace(tzinfo=UTC), has_platform_id=is_platforms_id(row.post_id)
        )
        is_submission = row.post_id.startswith("t3_")
        updates.append({"row": row.id, "fingerprint": fingerprint, "is_submission": is_submission})
        if row.platform == "reddit" and ">" in row.text:
            words = own_words(row.text, "reddit", is_submission=is_submission).split()
            if words != FORMER_QUOTE.sub("", row.text).split():
                unscored_ids.append(row.id)
    if not rows:
        return None
    connection.execute(sa.update(posts).where(posts.c.id == sa.bindparam("row")), updates)
    connection.execute(sa.delete(queue).where(queue.c.post.in_(unscored_ids)))
    entries = sa.select(*posts.c["id", "user_id", "created_at"], sa.func.length(posts.c.text), sa.literal(0), sa.true())
    connection.execute(sa.insert(queue).from_select(queue.c.keys(), entries.where(posts.c.id.in_(unscored_ids))))
    return int(rows[-1].id)


def upgrade() -> None:
    op.add_column("posts", sa.Column("is_submission", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("posts", sa.Column("fingerprint", sa.BigInteger()))
    op.add_column("posts", sa.Column("version_of", sa.Text()))
    op.add_column("queue", sa.Column("leased_at", sa.DateTime()))
    op.add_column("queue", sa.Column("deleted_at", sa.DateTime()))
    op.execute("UPDATE queue SET lease = NULL, leased_until = NULL")  # the upgrade runs with every worker stopped

    connection = op.get_bind()
    after_id: int | None = 0
    while after_id is not None:
        after_id = _backfill_page(connection, after_id)
    edited = sa.select(posts.c.id).join_from(posts, users, posts.c.user_id == users.c.id)
    edited = edited.where(posts.c.edited_at > posts.c.created_at, posts.c.edited_at < users.c.ends_at)
    for table in (queue, scores):
        edited_at = sa.select(posts.c.edited_at).where(posts.c.id == table.c.post).scalar_subquery()
        connection.execute(sa.update(table).where(table.c.post.in_(edited)).values(created_at=edited_at))

    op.create_index("ix_posts_fingerprint", "posts", ["fingerprint"])
    is_version, is_deleted = sa.text("version_of IS NOT NULL"), sa.text("deleted_at IS NOT NULL")
    is_edited = sa.text("former <> '' AND gone IS NULL")
    op.create_index("edited_posts", "posts", ["user_id"], sqlite_where=is_edited, postgresql_where=is_edited)
    op.create_index("post_versions", "posts", ["user_id"], sqlite_where=is_version, postgresql_where=is_version)
    op.create_index("pending_deletions", "queue", ["deleted_at"], sqlite_where=is_deleted, postgresql_where=is_deleted)
