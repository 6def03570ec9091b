"""Priorities, unique ids and export revisions of alerts, and failed assessments."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

thresholds = sa.table("thresholds", *map(sa.column, ("scope", "name", "risk")), sa.column("settings", sa.JSON()))


def _disable_grading() -> None:
    """In a service that is in use, whatever reaches the suicide threshold stays urgent."""
    connection = op.get_bind()
    if not connection.scalar(sa.text("SELECT EXISTS (SELECT 1 FROM users) OR EXISTS (SELECT 1 FROM thresholds)")):
        return
    key = {"scope": "default", "name": "", "risk": "suicide"}
    settings = connection.scalar(sa.select(thresholds.c.settings).filter_by(**key))
    if settings is None:
        connection.execute(sa.insert(thresholds).values(**key, settings={"grading": False}))
    else:
        connection.execute(sa.update(thresholds).filter_by(**key).values(settings=settings | {"grading": False}))


def upgrade() -> None:
    for table in ("alerts", "evidence"):
        op.add_column(table, sa.Column("acute", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("alerts", sa.Column("uid", sa.Text()))
    op.execute("UPDATE alerts SET uid = CAST(id AS TEXT)")  # receivers already know these alerts by id
    op.add_column("alerts", sa.Column("change_count", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("exported", sa.Column("revision", sa.Integer(), nullable=False, server_default="1"))
    op.create_table(
        "assessment_failures",
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_assessment_failures_user_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_id", name="pk_assessment_failures"),
    )
    _disable_grading()
