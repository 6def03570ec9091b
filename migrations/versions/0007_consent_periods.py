"""Earlier consent periods, each user's time zone, superseded roster values, and when each poll was scheduled.

A released user has one consent, which stays in `users` with its instants unchanged.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

COPY_MOVED_FROM = """
    INSERT INTO superseded_values (user_id, field, value)
    SELECT id, 'case_worker', moved_from FROM users WHERE moved_from IS NOT NULL
"""


def _create_user_column(*, primary_key: bool) -> sa.Column[int]:
    reference = sa.ForeignKey("users.id", ondelete="CASCADE")
    return sa.Column("user_id", sa.Integer, reference, nullable=False, primary_key=primary_key)


def upgrade() -> None:
    op.add_column("users", sa.Column("timezone", sa.Text))
    op.create_table(
        "earlier_consents",
        sa.Column("id", sa.Integer, primary_key=True),
        _create_user_column(primary_key=False),
        sa.Column("consent_date", sa.Date, nullable=False),
        sa.Column("consent_ref", sa.Text, nullable=False),
        sa.Column("starts_at", sa.DateTime, nullable=False),
        sa.Column("ends_at", sa.DateTime, nullable=False),
    )
    op.create_index("ix_earlier_consents_user_id", "earlier_consents", ["user_id"])
    op.create_table(
        "superseded_values",
        _create_user_column(primary_key=True),
        sa.Column("field", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, primary_key=True),
    )
    op.execute(COPY_MOVED_FROM)
    op.add_column("accounts", sa.Column("scheduled_at", sa.DateTime))
    op.execute("UPDATE accounts SET scheduled_at = succeeded_at")
