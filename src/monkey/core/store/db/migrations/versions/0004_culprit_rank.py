"""An attempt says which member of its gang failed first. Until now only its reason did."""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import Integer

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("culprit_rank", Integer))
    op.execute(
        "UPDATE attempts SET culprit_rank = (SELECT min(rank) FROM members WHERE job = attempts.job "
        "AND attempt = attempts.number AND attempts.reason LIKE 'rank ' || rank || ' %') WHERE reason LIKE 'rank %'"
    )
