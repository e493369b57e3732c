"""A launch may run on the resources that a shell's launch holds."""

import sqlalchemy as sa
from alembic import op

from monkey.core.store.db.columns import Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("launches", sa.Column("within", Text))
