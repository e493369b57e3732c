"""An output that was left at its site says how much of it has come home, and whether the rest is lost.

An attempt says what its downloads were.
"""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import JSON, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("jobs", "attempts"):
        op.add_column(table, sa.Column("output_at_home", Text()))
        op.add_column(table, sa.Column("output_lost", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("attempts", sa.Column("downloads", JSON, nullable=False, server_default="{}"))
