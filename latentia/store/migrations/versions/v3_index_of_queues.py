"""Lets a workspace's unfinished jobs be counted and claimed without reading those that have ended."""

from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_index("ix_jobs_workspace_status", "jobs", ["workspace", "status"])
