"""The cascade's outputs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("scores", sa.Column("acute", sa.Double()))
    op.add_column("scores", sa.Column("self_harm", sa.Double()))
    op.add_column("scores", sa.Column("self_harm_hits", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("scores", sa.Column("self_harm_start", sa.Integer()))
    op.add_column("scores", sa.Column("self_harm_end", sa.Integer()))
    op.add_column("scores", sa.Column("stage", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("scores", sa.Column("reduced", sa.Boolean(), nullable=False, server_default=sa.false()))
    reduced = sa.text("reduced")
    op.create_index("reduced_scores", "scores", ["user_id"], sqlite_where=reduced, postgresql_where=reduced)
