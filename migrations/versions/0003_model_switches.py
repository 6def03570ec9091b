"""The operator's models, and scoring the window again after a switch."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tokenizer", sa.LargeBinary(), nullable=False),
        sa.Column("weights", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version", name=op.f("pk_models")),
    )
    op.create_table(
        "serving",
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("version", sa.Text()),
        sa.Column("switch", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["models.version"], name=op.f("fk_serving_version")),
        sa.PrimaryKeyConstraint("language", "output", name=op.f("pk_serving")),
    )

    op.add_column("queue", sa.Column("fresh", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.drop_index("ix_queue_created_at", "queue")
    op.create_index("ix_queue_fresh_created_at", "queue", ["fresh", "created_at"])
    leased = sa.text("leased_until IS NOT NULL")
    op.create_index("leases", "queue", ["leased_until"], sqlite_where=leased, postgresql_where=leased)

    op.add_column("scores", sa.Column("polarity", sa.Double()))
    op.add_column("scores", sa.Column("switch", sa.Integer(), nullable=False, server_default="0"))
    unsupported = sa.text("language = 'other'")
    op.create_index("unsupported_scores", "scores", ["user_id"], sqlite_where=unsupported, postgresql_where=unsupported)
