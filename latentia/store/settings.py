"""What every process of a deployment reads from its environment."""

import secrets
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Literal

from joblib import cpu_count
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from latentia.store.problems import SetupError

# As a browser writes it: with a path, a capital or a `*`, it would match nothing or too much.
Origin = Annotated[str, Field(pattern=r"^https?://[a-z0-9.:\[\]-]+$")]


def split_at_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LATENTIA_", env_ignore_empty=True)

    data: Path = Path("latentia-data")
    database_url: str | None = None
    broker_url: str | None = None
    api_key: SecretStr | None = None
    device: str | None = Field(default=None, pattern=r"^(cpu|cuda(:\d+)?)$")
    workers: PositiveInt = 2
    # Unlike os.cpu_count, joblib's respects a container's quota.
    cores: PositiveInt = Field(default_factory=cpu_count)
    lease_seconds: PositiveFloat = 30
    max_upload_bytes: PositiveInt = 256 * 2**20
    max_json_bytes: PositiveInt = 16 * 2**20
    max_direct_seconds: PositiveFloat = 120
    max_queued_jobs: PositiveInt = 1000  # of one workspace
    max_requests_per_minute: PositiveInt = 60_000  # of one key, in one API process
    cors_origins: Annotated[list[Origin], NoDecode, BeforeValidator(split_at_commas)] = []
    # Of one worker process. By default, its share of the machine's or the container's memory.
    max_job_memory_bytes: PositiveInt | None = None
    checkpoint_seconds: PositiveFloat = 30
    log_format: Literal["text", "json"] | None = None  # by default text on a terminal, and JSON elsewhere

    def private_file(self, name: str) -> Path:
        """A file in the data folder. Both are made if they are missing, for their owner alone."""
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.data.resolve() / name
        # Closing a file drops this process's locks on it, so one that SQLite may have open is left alone.
        if not path.exists():
            path.touch(mode=0o600)
        return path

    def key(self) -> str:
        if self.api_key:
            return self.api_key.get_secret_value()
        path = self.data.resolve() / "api-key"
        if not path.exists() or not (key := path.read_text().strip()):
            raise SetupError(f"There is no key in {path}. Start `latentia serve`, or name its folder with --data.")
        return key

    def ensure_key(self) -> None:
        path = self.data / "api-key"
        if self.api_key or path.exists():
            return
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linked into place, so that nobody reads half a key. A temporary file is its owner's alone.
        with NamedTemporaryFile("w", dir=self.data) as draft:
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            path.hardlink_to(draft.name)
