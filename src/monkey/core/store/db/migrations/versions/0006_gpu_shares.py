"""A launch may hold a share of a GPU. Until now each held whole ones."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("launches", sa.Column("gpu_share", sa.Double, nullable=False, server_default="1"))
