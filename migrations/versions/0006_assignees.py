"""Assignees of alerts, expiring access grants, and notices of unscored posts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

# Existing holders become assignees, so that the upgrade repeats no message. An alert whose acknowledger can no longer
# open it gets a row with no assignee, which causes a hand-over.
COPY_ACKNOWLEDGERS = """
    INSERT INTO assignments (alert, basis, owner_id, assignee_id, notified_id)
    SELECT alerts.id, 'acknowledged', staff.id, staff.id, staff.id
    FROM alerts JOIN users ON users.id = alerts.user_id
    LEFT JOIN staff ON staff.name = alerts.acknowledged_by AND (
        lower(staff.name) = lower(users.case_worker)
        OR EXISTS (SELECT 1 FROM contacts WHERE contacts.staff_id = staff.id AND contacts.alert = alerts.id)
    )
    WHERE alerts.state = 'acknowledged' AND alerts.acknowledged_by NOT LIKE 'system:%'
        AND alerts.id NOT IN (SELECT alert FROM duties)
"""
COPY_HOLDERS = """
    INSERT INTO assignments (alert, basis, owner_id, assignee_id, notified_id)
    SELECT duties.alert, CASE WHEN duties.step > 0 THEN 'escalated' ELSE 'first contact' END,
        staff.id, staff.id, staff.id
    FROM duties JOIN staff ON staff.name = duties.holder
"""


def _create_staff_reference(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey("staff.id", ondelete="SET NULL"))


def upgrade() -> None:
    op.add_column("contacts", sa.Column("expires_at", sa.DateTime))
    op.create_table(
        "assignments",
        sa.Column("alert", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("basis", sa.Text, nullable=False),
        *map(_create_staff_reference, ("owner_id", "assignee_id", "notified_id", "first_contact_id")),
    )
    op.create_table(
        "post_notices",
        sa.Column("user_id", sa.Integer, sa.ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("reason", sa.Text, primary_key=True),
        sa.Column("post_count", sa.Integer, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        _create_staff_reference("notified_id"),
        sa.Column("is_acknowledged", sa.Boolean, nullable=False),
    )
    op.execute(COPY_ACKNOWLEDGERS)
    op.execute(COPY_HOLDERS)
