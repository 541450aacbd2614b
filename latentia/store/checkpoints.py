"""How far a running job has trained. Its checkpoints are deleted when it ends."""

from collections.abc import Mapping

from sqlalchemy import Engine, delete, select, update

from latentia.store.jobs import Claim
from latentia.store.schema import checkpoints, jobs


def read(engine: Engine, claim: Claim, name: str) -> bytes | None:
    if claim.attempt == 1:
        return None
    named = select(checkpoints.c.content).where(checkpoints.c.job == claim.id, checkpoints.c.name == name)
    with engine.connect() as connection:
        return connection.scalar(named)


def write(engine: Engine, claim: Claim, snapshots: Mapping[str, bytes]) -> bool:
    """False if the job is no longer this attempt's."""
    with engine.begin() as connection:
        # It changes nothing, but keeps the job from ending or moving until the snapshots are in.
        if not connection.execute(update(jobs).where(claim.still_held).values(attempt=claim.attempt)).rowcount:
            return False
        connection.execute(delete(checkpoints).where(checkpoints.c.job == claim.id, checkpoints.c.name.in_(snapshots)))
        for name, content in snapshots.items():
            connection.execute(checkpoints.insert(), {"job": claim.id, "name": name, "content": content})
    return True
