"""Datasets, models, jobs, keys and workers."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("name", Text),
        Column("row_count", BigInteger, nullable=False),
        Column("columns", JSON, nullable=False),
        Column("notes", JSON, nullable=False),
        Column("sha256", Text, nullable=False),
        Column("is_plain", Boolean, nullable=False, index=True),
        Column("origin", JSON, nullable=False),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "models",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("family", Text, nullable=False),
        Column("dataset", Text, ForeignKey("datasets.id"), index=True),
        Column("spec", JSON, nullable=False),
        Column("summary", JSON, nullable=False),
        Column("columns", JSON, nullable=False),
        Column("verbs", JSON, nullable=False),
        Column("provenance", JSON, nullable=False),
        Column("format_version", Integer, nullable=False),
        Column("state", Text, nullable=False),
        Column("arrays", LargeBinary, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("started_at", Double),
        Column("finished_at", Double),
        Column("kind", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("parent", Text, ForeignKey("jobs.id"), index=True),
        Column("number", Integer, nullable=False),
        Column("attempt", Integer, nullable=False),
        Column("lost_attempts", Integer, nullable=False),
        Column("wants_gpu", Boolean, nullable=False),
        Column("worker", Text),
        Column("lease_ends_at", Double),
        Column("model", Text),
        Column("dataset", Text),
        Column("progress", JSON, nullable=False),
        Column("error", JSON),
        Column("report", JSON),
        Column("request", JSON, nullable=False),
        Column("attachment", LargeBinary),
    )
    op.create_table(
        "job_inputs",
        Column("job", Text, ForeignKey("jobs.id"), nullable=False, index=True),
        Column("dataset", Text, ForeignKey("datasets.id")),
        Column("model", Text, ForeignKey("models.id")),
    )
    op.create_table(
        "checkpoints",
        Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "api_keys",
        Column("id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("workspace", Text, nullable=False),
        Column("name", Text),
        Column("read_only", Boolean, nullable=False),
        Column("revoked_at", Double),
        Column("sha256", Text, nullable=False),
    )
    op.create_table(
        "receipts",
        Column("workspace", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("fingerprint", Text, nullable=False),
        Column("resource", Text, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "workers",
        Column("name", Text, primary_key=True),
        Column("host", Text, nullable=False),
        Column("pid", Integer, nullable=False),
        Column("has_gpu", Boolean, nullable=False),
        Column("seen_at", Double, nullable=False),
        Column("job", Text),
    )
    op.create_index("ix_jobs_status_created_at", "jobs", ["status", "created_at"])
    for table in ("datasets", "models", "jobs"):
        op.create_index(f"ix_{table}_workspace_created_at", table, ["workspace", "created_at"])
