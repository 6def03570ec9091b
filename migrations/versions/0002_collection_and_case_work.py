"""Collection, explanations, case work and rights. Tables are only added to: rebuilding one in SQLite would cascade."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "marks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_marks")),
    )
    op.create_table(
        "platforms",
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("minute", sa.DateTime()),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("paused_until", sa.DateTime()),
        sa.Column("problem", sa.Text()),
        sa.PrimaryKeyConstraint("platform", name=op.f("pk_platforms")),
    )
    op.create_table(
        "staff",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("on_call", sa.Boolean(), nullable=False),
        sa.Column("operator", sa.Boolean(), nullable=False),
        sa.Column("backup_id", sa.Integer()),
        sa.Column("cover_id", sa.Integer()),
        sa.Column("away_until", sa.DateTime()),
        sa.Column("channels", sa.Text()),
        sa.Column("channel_kinds", sa.Text()),
        sa.Column("password_hash", sa.Text()),
        sa.Column("invitation", sa.Text()),
        sa.Column("invited_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["backup_id"], ["staff.id"], name=op.f("fk_staff_backup_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["cover_id"], ["staff.id"], name=op.f("fk_staff_cover_id"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_staff")),
        sa.UniqueConstraint("name", name=op.f("uq_staff_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tombstones",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("made_on", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_tombstones")),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Integer()),
        sa.Column("alert", sa.Integer()),
        sa.Column("version", sa.Integer()),
        sa.Column("detail", sa.Text()),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_audit_user_id"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_index("ix_audit_alert", "audit", ["alert"])
    op.create_index("ix_audit_user_id", "audit", ["user_id"])

    op.create_table(
        "contacts",
        sa.Column("staff_id", sa.Integer(), nullable=False),
        sa.Column("alert", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["staff_id"], ["staff.id"], name=op.f("fk_contacts_staff_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("staff_id", "alert", name=op.f("pk_contacts")),
    )
    op.create_table(
        "duties",
        sa.Column("alert", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("user_id", sa.Integer()),
        sa.Column("case_worker", sa.Text()),
        sa.Column("priority", sa.Text(), nullable=False),
        sa.Column("notice", sa.Text()),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("announce_at", sa.DateTime()),
        sa.Column("escalate_at", sa.DateTime()),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("holder", sa.Text()),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_duties_user_id"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("alert", name=op.f("pk_duties")),
    )
    op.create_index("ix_duties_announce_at", "duties", ["announce_at"])
    op.create_index("ix_duties_escalate_at", "duties", ["escalate_at"])
    op.create_index("ix_duties_user_id", "duties", ["user_id"])

    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("staff_id", sa.Integer(), nullable=False),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("due_at", sa.DateTime()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("reached", sa.Text(), nullable=False),
        sa.Column("delivered_at", sa.DateTime()),
        sa.Column("problem", sa.Text()),
        sa.ForeignKeyConstraint(["staff_id"], ["staff.id"], name=op.f("fk_outbox_staff_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
    )
    op.create_index("ix_outbox_due_at", "outbox", ["due_at"])

    op.create_table(
        "pauses",
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("starts_at", sa.DateTime(), nullable=False),
        sa.Column("ends_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_pauses_user_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", "starts_at", name=op.f("pk_pauses")),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("staff_id", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["staff_id"], ["staff.id"], name=op.f("fk_sessions_staff_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_sessions")),
    )
    op.create_table(
        "exported",
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_exported_alert_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("alert_id", "destination", name=op.f("pk_exported")),
    )
    op.create_table(
        "steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.Text()),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_steps_alert_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_steps")),
    )
    op.create_index("ix_steps_alert_id", "steps", ["alert_id"])

    op.add_column("accounts", sa.Column("posted_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("due_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("paused_until", sa.DateTime()))
    op.add_column("accounts", sa.Column("failures", sa.Integer(), server_default="0", nullable=False))
    op.add_column("accounts", sa.Column("problem", sa.Text()))
    op.add_column("accounts", sa.Column("succeeded_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("interval_minutes", sa.Double()))
    op.add_column("accounts", sa.Column("collected_from", sa.DateTime()))
    op.add_column("accounts", sa.Column("gap_from", sa.DateTime()))
    op.add_column("accounts", sa.Column("gap_until", sa.DateTime()))
    op.add_column("accounts", sa.Column("rechecked_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("token", sa.Text()))
    op.add_column("accounts", sa.Column("token_expires_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("invitation", sa.Text()))
    op.add_column("accounts", sa.Column("invited_at", sa.DateTime()))
    op.add_column("accounts", sa.Column("calls_on", sa.Date()))
    op.add_column("accounts", sa.Column("calls", sa.Integer(), server_default="0", nullable=False))
    op.create_index("ix_accounts_platform_due_at", "accounts", ["platform", "due_at"])

    op.add_column("alerts", sa.Column("version", sa.Integer(), server_default="1", nullable=False))
    op.add_column("alerts", sa.Column("reviewed_version", sa.Integer(), server_default="0", nullable=False))
    op.add_column("alerts", sa.Column("notice", sa.Text()))
    op.add_column("alerts", sa.Column("acknowledged_at", sa.DateTime()))
    op.add_column("alerts", sa.Column("acknowledged_by", sa.Text()))
    op.add_column("alerts", sa.Column("resolved_at", sa.DateTime()))
    op.add_column("alerts", sa.Column("resolved_by", sa.Text()))
    op.add_column("alerts", sa.Column("outcome", sa.Text()))

    op.add_column("assessments", sa.Column("week_before", sa.Double()))

    op.add_column("evidence", sa.Column("passage_start", sa.Integer()))
    op.add_column("evidence", sa.Column("passage_end", sa.Integer()))
    op.add_column("evidence", sa.Column("terms", sa.JSON(none_as_null=True)))
    op.add_column("evidence", sa.Column("version", sa.Integer(), server_default="1", nullable=False))
    op.add_column("evidence", sa.Column("erased", sa.Text()))

    op.add_column("posts", sa.Column("gone", sa.Text()))

    op.add_column("queue", sa.Column("queued_at", sa.DateTime()))

    op.add_column("scores", sa.Column("suicide_start", sa.Integer()))
    op.add_column("scores", sa.Column("suicide_end", sa.Integer()))
    op.add_column("scores", sa.Column("depression_start", sa.Integer()))
    op.add_column("scores", sa.Column("depression_end", sa.Integer()))

    op.add_column("thresholds", sa.Column("reason", sa.Text()))
    op.add_column("thresholds", sa.Column("ends_at", sa.DateTime()))

    op.add_column("users", sa.Column("moved_from", sa.Text()))
    op.add_column("users", sa.Column("halted", sa.Text()))
    op.create_index("ix_users_case_worker", "users", ["case_worker"])
    op.execute("UPDATE accounts SET posted_at = seen_until")
    op.execute(
        "INSERT INTO duties (alert, user_id, priority, since, announce_at, step) "
        "SELECT id, user_id, priority, opened_at, opened_at, 0 FROM alerts"
    )
