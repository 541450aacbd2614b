"""API keys. Only their hashes are stored."""

import re
import secrets
import time
from dataclasses import asdict, dataclass
from hashlib import sha256

from sqlalchemy import Engine, func, select, update

from latentia.errors import InputError, NotFoundError
from latentia.store import records
from latentia.store.schema import api_keys

# How long an API goes by the keys that it last read. A change waits this out, so it holds everywhere once it returns.
TRUSTED_SECONDS = 0.5


@dataclass(frozen=True)
class Key:
    id: str
    workspace: str
    sha256: str
    read_only: bool = False
    name: str | None = None
    created_at: float = 0
    revoked_at: float | None = None


def hash_of(secret: str) -> str:
    """No salt and no slow hash, since 256 random bits cannot be guessed."""
    return sha256(secret.encode()).hexdigest()


def create(engine: Engine, workspace: str, name: str | None = None, *, read_only: bool = False) -> tuple[str, str]:
    """The id, and the secret, which starts with the id so that a key that turns up somewhere can be revoked."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", workspace):
        raise InputError("Name the workspace with up to 63 small letters, digits, `-` and `_`, such as `oncology-2`.")
    if name and not name.isprintable():
        raise InputError("The key's name has a tab, a line break or another control character. Remove it.")
    new = records.new(workspace=workspace, name=name, read_only=read_only)
    secret = f"{new['id']}.{secrets.token_urlsafe(32)}"
    records.insert(engine, api_keys, asdict(Key(**new, sha256=hash_of(secret))))
    time.sleep(TRUSTED_SECONDS)
    return new["id"], secret


def revoke(engine: Engine, id: str) -> None:
    first_time = func.coalesce(api_keys.c.revoked_at, time.time())
    with engine.begin() as connection:
        if not connection.execute(update(api_keys).where(api_keys.c.id == id).values(revoked_at=first_time)).rowcount:
            # Not quoted, since it may be a whole key.
            raise NotFoundError("No key has that id. It is the part before the dot, as `latentia keys list` shows.")
    time.sleep(TRUSTED_SECONDS)


def every(engine: Engine) -> list[Key]:
    with engine.connect() as connection:
        return [Key(**row._asdict()) for row in connection.execute(select(api_keys).order_by(api_keys.c.created_at))]
