"""The tables. A change here needs a migration in `migrations/versions`; a test checks that the two agree."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, ForeignKeyConstraint, Index, MetaData, Table, false, text

from monkey.core.store.db.columns import JSON, Integer, Text

metadata = MetaData()
_LIVE = text("standing = 'live'")

# The core's id, the counter behind job ids, and the last settings of each provider.
settings = Table(
    "settings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

# Frozen inputs, named by their digest and shared by the jobs that have the same ones.
specs = Table(
    "specs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Text, primary_key=True),
    Column("serial", Integer, nullable=False, unique=True),  # from the same counter as the jobs'
    Column("letters", Text, nullable=False),
    Column("request", Text, unique=True),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("command", JSON, nullable=False),
    Column("spec", ForeignKey("specs.id"), nullable=False),
    Column("private", Text),
    Column("plan", Text, nullable=False),
    Column("needs", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("notifies", Boolean, nullable=False),
    Column("ended_at", Double),
    Column("halt", Text),
    Column("released", Boolean, nullable=False),
    Column("announced_hold", Boolean, nullable=False),
    Column("tags", JSON, nullable=False, server_default="[]"),
    Column("note", Text),
)

# Endings that the user has yet to be told of.
notices = Table(
    "notices",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("subject", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("tried", JSON, nullable=False),
    sqlite_autoincrement=True,
)

jobs = Table(
    "jobs",
    metadata,
    Column("serial", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("letters", Text, nullable=False, index=True),
    Column("request", Text, unique=True),  # a submit that is sent twice makes one job
    Column("owner", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("project", Text, nullable=False, index=True),
    Column("command", JSON, nullable=False),
    Column("params", JSON, nullable=False),
    Column("metrics", JSON, nullable=False),
    Column("spec", ForeignKey("specs.id"), nullable=False),
    Column("private", Text),  # the name of the owner-only file with its secrets and shell variables
    Column("needs", Text, nullable=False),
    Column("retries", Integer, nullable=False),
    Column("max_interruptions", Integer, nullable=False),
    Column("timeout", Double),
    Column("after", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("active", Boolean, nullable=False, index=True),
    Column("provider", Text),  # of its last launch
    Column("reason", Text),
    Column("exit_code", Integer),
    Column("ended_at", Double),
    Column("failures", Integer, nullable=False),
    Column("interruptions", Integer, nullable=False),
    Column("time_used", Double, nullable=False),
    Column("checkpoint", Text),
    Column("checkpoints", JSON, nullable=False, server_default="[]"),
    Column("output", Text),
    Column("output_size", Integer),
    Column("output_provider", Text),
    Column("output_instance", Text),
    Column("output_at_home", Text),
    Column("output_lost", Boolean, nullable=False, server_default=false()),
    Column("awaited", Boolean, nullable=False),  # `wait` has told someone how it ended
    Column("notifies", Boolean, nullable=False),
    Column("sweep", ForeignKey("sweeps.id")),
    Column("trial", Integer),
    Column("point", JSON, nullable=False),  # what a trial's placeholders stand for
    Column("pruned", Boolean, nullable=False),
    Column("tags", JSON, nullable=False, server_default="[]"),
    Column("note", Text),
    Column("after_any", JSON, nullable=False, server_default="[]"),
    Index("trials", "sweep", "trial", unique=True),
    Index("names", "name", "sweep").ddl_if(dialect="sqlite"),  # PostgreSQL would refuse a job with a very long name.
)

launches = Table(
    "launches",
    metadata,
    Column("name", Text, primary_key=True),
    Column("job", ForeignKey("jobs.serial", ondelete="CASCADE"), nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("provider", Text, nullable=False),
    Column("instance", Text, nullable=False),
    Column("cpus", Double, nullable=False),
    Column("memory", Integer, nullable=False),
    Column("gpus", JSON, nullable=False),
    Column("site", Text, nullable=False),
    Column("rank", Integer, nullable=False),
    Column("within", Text),
    Column("standing", Text, nullable=False),
    Column("stop", Text),
    Column("holds", Boolean, nullable=False),
    Column("checkpointed", Boolean, nullable=False),
    Column("logs_at_site", Boolean, nullable=False),
    Column("cost", Double),
    Column("rate", Double),
    Column("rate_since", Double),
    Column("over_budget", Text),
    Column("gpu_share", Double, nullable=False, server_default="1"),
    # Two live launches would both count as the job's result.
    Index("one_live_launch", "job", unique=True, sqlite_where=_LIVE, postgresql_where=_LIVE),
)

attempts = Table(
    "attempts",
    metadata,
    Column("job", ForeignKey("jobs.serial", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("launch", Text, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("runtime", Double, nullable=False),
    Column("outcome", Text),
    Column("reason", Text),
    Column("output", Text),
    Column("output_size", Integer),
    Column("output_provider", Text),
    Column("output_instance", Text),
    Column("output_at_home", Text),
    Column("output_lost", Boolean, nullable=False, server_default=false()),
    Column("folder", Text),
    Column("restored_until", Integer),
    Column("started_over", Boolean, nullable=False, server_default=false()),
    Column("downloads", JSON, nullable=False, server_default="{}"),
    Column("culprit_rank", Integer),
)

members = Table(
    "members",
    metadata,
    Column("job", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("rank", Integer, primary_key=True),
    Column("host", Text, nullable=False),
    Column("exit_code", Integer),
    Column("sizes", JSON, nullable=False),
    ForeignKeyConstraint(["job", "attempt"], ["attempts.job", "attempts.number"], ondelete="CASCADE"),
)
