"""Jobs and sweeps have tags and a note, and a job can be found by its name and wait for any end of another."""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import JSON, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("jobs", "sweeps"):
        op.add_column(table, sa.Column("tags", JSON, nullable=False, server_default="[]"))
        op.add_column(table, sa.Column("note", Text))
    op.add_column("jobs", sa.Column("after_any", JSON, nullable=False, server_default="[]"))
    if op.get_bind().dialect.name == "sqlite":
        op.create_index("names", "jobs", ["name", "sweep"])
