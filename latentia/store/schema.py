"""The tables. A change here needs a new file in `migrations/versions`. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from latentia.store import workspaces

metadata = MetaData()


def workspace_column() -> Column[str]:
    def of_engine(context: Any) -> str:
        return workspaces.of(context.root_connection.engine)

    return Column("workspace", Text, nullable=False, default=of_engine)


# Bulky columns come last: SQLite reads through a row to reach a later column.
datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    workspace_column(),
    Column("name", Text),
    Column("row_count", BigInteger, nullable=False),
    Column("columns", JSON, nullable=False),
    Column("notes", JSON, nullable=False),
    Column("sha256", Text, nullable=False),
    # Whether it came as a table that no population model could use.
    Column("is_plain", Boolean, nullable=False, index=True),
    Column("origin", JSON, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("ix_datasets_workspace_created_at", "workspace", "created_at"),
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    workspace_column(),
    Column("family", Text, nullable=False),
    Column("dataset", ForeignKey("datasets.id"), index=True),
    Column("spec", JSON, nullable=False),
    Column("summary", JSON, nullable=False),
    Column("columns", JSON, nullable=False),
    Column("verbs", JSON, nullable=False),
    Column("provenance", JSON, nullable=False),
    Column("format_version", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("arrays", LargeBinary, nullable=False),
    Index("ix_models_workspace_created_at", "workspace", "created_at"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    workspace_column(),
    Column("started_at", Double),
    Column("finished_at", Double, index=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    # For a part of another job: that job, and the part's place from 1. The number of a whole job is 0.
    Column("parent", ForeignKey("jobs.id"), index=True),
    Column("number", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("lost_attempts", Integer, nullable=False),
    Column("wants_gpu", Boolean, nullable=False, default=False),
    Column("worker", Text),
    Column("lease_ends_at", Double),
    Column("model", Text),
    Column("dataset", Text),
    Column("progress", JSON, nullable=False),
    Column("error", JSON),
    Column("report", JSON),
    Column("request", JSON, nullable=False),
    Column("attachment", LargeBinary),
    Index("ix_jobs_status_created_at", "status", "created_at"),
    Index("ix_jobs_workspace_created_at", "workspace", "created_at"),
    Index("ix_jobs_workspace_status", "workspace", "status"),
)

# What unfinished jobs read. The foreign keys keep it from being deleted under them.
job_inputs = Table(
    "job_inputs",
    metadata,
    Column("job", ForeignKey("jobs.id"), nullable=False, index=True),
    Column("dataset", ForeignKey("datasets.id")),
    Column("model", ForeignKey("models.id")),
)

# How far an unfinished job has trained, for its next attempt.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("job", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("workspace", Text, nullable=False),
    Column("name", Text),
    Column("read_only", Boolean, nullable=False),
    Column("revoked_at", Double),
    Column("sha256", Text, nullable=False),
)

# What each request with an `Idempotency-Key` made. There is no foreign key, since a receipt outlives its record.
receipts = Table(
    "receipts",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("resource", Text, nullable=False),
    Column("record", Text, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("has_gpu", Boolean, nullable=False, default=False),
    Column("seen_at", Double, nullable=False),
    # What the process is computing, which may be a job that has since been cancelled or deleted.
    Column("job", Text),
)
