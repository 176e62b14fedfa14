"""Runout's settings, each read from a `RUNOUT_*` environment variable."""

import re
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from runout.core.errors import RunoutError

MEBIBYTE = 2**20


def data_folder() -> Path:
    """Return the folder where this user's database and models go by default."""
    return user_data_path("runout", appauthor=False)


class Settings(BaseSettings):
    """The settings of one installation. docs/configuration.md describes each."""

    # An error must not echo its input: the database's URL may hold a password.
    model_config = SettingsConfigDict(
        env_prefix="RUNOUT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: SecretStr = Field(
        default_factory=lambda: SecretStr(f"sqlite:///{data_folder() / 'runout.db'}")
    )
    models_dir: Path = Field(default_factory=lambda: data_folder() / "models")
    default_models: dict[str, str] = {}

    require_key: bool = False
    public_url: HttpUrl | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    access_log: bool = True

    basemap_url: str | None = None
    basemap_credit: str | None = None

    max_requests_per_second: float = Field(1000, gt=0)
    max_upload_bytes: int = Field(256 * MEBIBYTE, gt=0)
    max_rows: int = Field(2_000_000, gt=0)
    max_heavy_jobs: int = Field(2, gt=0)
    max_waiting_jobs: int = Field(32, ge=0)
    max_stall_seconds: float = Field(60, gt=0)
    max_queued_records: int = Field(10_000, gt=0)

    @property
    def needs_key(self) -> bool:
        """Whether requests need an API key. They always do if the server has a public address."""
        return self.require_key or self.public_url is not None

    @field_validator("basemap_url")
    @classmethod
    def _check_tiles(cls, url: str | None) -> str | None:
        # Its host goes into the console's Content-Security-Policy.
        if url and not re.fullmatch(r"https?://(\{s\}\.)?[\w.:-]+/\S*\{z\}\S*", url, re.ASCII):
            raise ValueError("give the address of its tiles, as in https://tiles.example.org/{z}/{x}/{y}.png")
        return url

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_origins(cls, given: str | tuple[str, ...]) -> list[str]:
        listed = given.split(",") if isinstance(given, str) else given
        origins = [origin.strip().rstrip("/").lower() for origin in listed]
        if not all(re.fullmatch(r"https?://[\w.:\[\]-]+", origin) for origin in origins):
            raise ValueError("list whole origins, separated by commas, as in https://maps.example.org")
        return origins


def load_settings() -> Settings:
    """Read the settings from the environment, or raise an error that names the variable at fault."""
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"RUNOUT_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise RunoutError(" ".join(faults)) from None
    except SettingsError as error:
        raise RunoutError(f"A setting that holds a list or a mapping must be JSON: {error}.") from None
