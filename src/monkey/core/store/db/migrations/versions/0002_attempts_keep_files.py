"""Each attempt keeps its outputs, and a job lists its checkpoints."""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import JSON, Integer, Text

revision = "0002"
down_revision = "0001"

_OUTPUT = ("output", "output_size", "output_provider", "output_instance")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("checkpoints", JSON, nullable=False, server_default="[]"))
    for name in (*_OUTPUT, "folder", "restored_until"):
        op.add_column("attempts", sa.Column(name, Integer if name in ("output_size", "restored_until") else Text()))
    op.add_column("attempts", sa.Column("started_over", sa.Boolean(), nullable=False, server_default=sa.false()))

    # A job's outputs are those of the attempt that succeeded, or else of the last that ran to an end.
    maker = """
        SELECT number FROM attempts AS other WHERE other.job = attempts.job AND other.outcome IS NOT NULL
        ORDER BY other.outcome = 'succeeded' DESC, number DESC LIMIT 1
    """
    copies = ", ".join(f"{name} = (SELECT {name} FROM jobs WHERE serial = attempts.job)" for name in _OUTPUT)
    op.execute(f"UPDATE attempts SET {copies} WHERE number = ({maker})")

    connection = op.get_bind()
    connection.execute(sa.text("UPDATE jobs SET checkpoint = NULL WHERE state = 'succeeded'"))  # they were deleted
    jobs = sa.table("jobs", sa.column("serial"), sa.column("checkpoints", JSON))
    last = "SELECT COALESCE(MAX(number), 1) FROM attempts WHERE job = serial"
    found = connection.execute(sa.text(f"SELECT serial, checkpoint, ({last}) FROM jobs WHERE checkpoint IS NOT NULL"))
    for serial, snapshot, attempt in found.all():
        listed = [{"number": 1, "snapshot": snapshot, "attempt": attempt}]
        connection.execute(jobs.update().where(jobs.c.serial == serial).values(checkpoints=listed))
