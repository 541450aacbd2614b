"""Lets the metrics find the latest endings without reading every job."""

from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_index("ix_jobs_finished_at", "jobs", ["finished_at"])
