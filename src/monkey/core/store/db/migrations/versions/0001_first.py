"""The first schema."""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import JSON, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "notices",
        sa.Column("id", Integer, nullable=False),
        sa.Column("subject", Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("tried", JSON, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "settings",
        sa.Column("key", Text(), nullable=False),
        sa.Column("value", JSON, nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "specs",
        sa.Column("id", Text(), nullable=False),
        sa.Column("body", Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "sweeps",
        sa.Column("id", Text(), nullable=False),
        sa.Column("serial", Integer, nullable=False),
        sa.Column("letters", Text(), nullable=False),
        sa.Column("request", Text(), nullable=True),
        sa.Column("owner", Text(), nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.Column("project", Text(), nullable=False),
        sa.Column("command", JSON, nullable=False),
        sa.Column("spec", Text(), nullable=False),
        sa.Column("private", Text(), nullable=True),
        sa.Column("plan", Text(), nullable=False),
        sa.Column("needs", Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("notifies", sa.Boolean(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("halt", Text(), nullable=True),
        sa.Column("released", sa.Boolean(), nullable=False),
        sa.Column("announced_hold", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["spec"],
            ["specs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("request"),
        sa.UniqueConstraint("serial"),
    )
    op.create_table(
        "jobs",
        sa.Column("serial", Integer, autoincrement=False, nullable=False),
        sa.Column("id", Text(), nullable=False),
        sa.Column("letters", Text(), nullable=False),
        sa.Column("request", Text(), nullable=True),
        sa.Column("owner", Text(), nullable=False),
        sa.Column("name", Text(), nullable=False),
        sa.Column("project", Text(), nullable=False),
        sa.Column("command", JSON, nullable=False),
        sa.Column("params", JSON, nullable=False),
        sa.Column("metrics", JSON, nullable=False),
        sa.Column("spec", Text(), nullable=False),
        sa.Column("private", Text(), nullable=True),
        sa.Column("needs", Text(), nullable=False),
        sa.Column("retries", Integer, nullable=False),
        sa.Column("max_interruptions", Integer, nullable=False),
        sa.Column("timeout", sa.Double(), nullable=True),
        sa.Column("after", JSON, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("state", Text(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("provider", Text(), nullable=True),
        sa.Column("reason", Text(), nullable=True),
        sa.Column("exit_code", Integer, nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("failures", Integer, nullable=False),
        sa.Column("interruptions", Integer, nullable=False),
        sa.Column("time_used", sa.Double(), nullable=False),
        sa.Column("checkpoint", Text(), nullable=True),
        sa.Column("output", Text(), nullable=True),
        sa.Column("output_size", Integer, nullable=True),
        sa.Column("output_provider", Text(), nullable=True),
        sa.Column("output_instance", Text(), nullable=True),
        sa.Column("awaited", sa.Boolean(), nullable=False),
        sa.Column("notifies", sa.Boolean(), nullable=False),
        sa.Column("sweep", Text(), nullable=True),
        sa.Column("trial", Integer, nullable=True),
        sa.Column("point", JSON, nullable=False),
        sa.Column("pruned", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["spec"],
            ["specs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["sweep"],
            ["sweeps.id"],
        ),
        sa.PrimaryKeyConstraint("serial"),
        sa.UniqueConstraint("id"),
        sa.UniqueConstraint("request"),
    )
    op.create_index(op.f("ix_jobs_active"), "jobs", ["active"], unique=False)
    op.create_index(op.f("ix_jobs_letters"), "jobs", ["letters"], unique=False)
    op.create_index(op.f("ix_jobs_owner"), "jobs", ["owner"], unique=False)
    op.create_index(op.f("ix_jobs_project"), "jobs", ["project"], unique=False)
    op.create_index(op.f("ix_jobs_state"), "jobs", ["state"], unique=False)
    op.create_index("trials", "jobs", ["sweep", "trial"], unique=True)
    op.create_table(
        "attempts",
        sa.Column("job", Integer, nullable=False),
        sa.Column("number", Integer, nullable=False),
        sa.Column("launch", Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("runtime", sa.Double(), nullable=False),
        sa.Column("outcome", Text(), nullable=True),
        sa.Column("reason", Text(), nullable=True),
        sa.ForeignKeyConstraint(["job"], ["jobs.serial"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job", "number"),
    )
    op.create_table(
        "launches",
        sa.Column("name", Text(), nullable=False),
        sa.Column("job", Integer, nullable=False),
        sa.Column("attempt", Integer, nullable=False),
        sa.Column("provider", Text(), nullable=False),
        sa.Column("instance", Text(), nullable=False),
        sa.Column("cpus", sa.Double(), nullable=False),
        sa.Column("memory", Integer, nullable=False),
        sa.Column("gpus", JSON, nullable=False),
        sa.Column("site", Text(), nullable=False),
        sa.Column("rank", Integer, nullable=False),
        sa.Column("standing", Text(), nullable=False),
        sa.Column("stop", Text(), nullable=True),
        sa.Column("holds", sa.Boolean(), nullable=False),
        sa.Column("checkpointed", sa.Boolean(), nullable=False),
        sa.Column("logs_at_site", sa.Boolean(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("rate", sa.Double(), nullable=True),
        sa.Column("rate_since", sa.Double(), nullable=True),
        sa.Column("over_budget", Text(), nullable=True),
        sa.ForeignKeyConstraint(["job"], ["jobs.serial"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index(op.f("ix_launches_job"), "launches", ["job"], unique=False)
    op.create_index(
        "one_live_launch",
        "launches",
        ["job"],
        unique=True,
        sqlite_where=sa.text("standing = 'live'"),
        postgresql_where=sa.text("standing = 'live'"),
    )
    op.create_table(
        "members",
        sa.Column("job", Integer, nullable=False),
        sa.Column("attempt", Integer, nullable=False),
        sa.Column("rank", Integer, nullable=False),
        sa.Column("host", Text(), nullable=False),
        sa.Column("exit_code", Integer, nullable=True),
        sa.Column("sizes", JSON, nullable=False),
        sa.ForeignKeyConstraint(["job", "attempt"], ["attempts.job", "attempts.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job", "attempt", "rank"),
    )
