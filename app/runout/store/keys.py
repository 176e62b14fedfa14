"""Creates, lists and revokes API keys. Only their hashes are stored."""

import hashlib
import re
import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from runout.core.errors import InvalidInputError, NotFoundError
from runout.store.schema import api_keys

KEY_PREFIX = "runout_"
_NAME = re.compile(r"[\w][\w .@-]{0,63}")


class Access(StrEnum):
    """What a key may do. A read-only key cannot predict, because a prediction writes a record."""

    READ_ONLY = "read-only"
    READ_WRITE = "read-write"


class Key(NamedTuple):
    """A row of `api_keys`."""

    name: str
    sha256: str
    access: str
    created_at: datetime
    revoked_at: datetime | None


def hash_of(secret: bytes) -> str:
    """Return a key's SHA-256. A key is 256 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret).hexdigest()


async def list_keys(connection: AsyncConnection) -> list[Key]:
    """Return every key, including the revoked ones, oldest first."""
    return [Key(*row) for row in await connection.execute(select(api_keys).order_by(api_keys.c.created_at))]


async def create_key(connection: AsyncConnection, name: str, access: Access) -> str:
    """Create a key and return its secret, which cannot be read again."""
    if not _NAME.fullmatch(name):
        raise InvalidInputError("A key's name has up to 64 letters, digits, spaces and the signs _ . @ -")
    if any(key.name == name for key in await list_keys(connection)):
        raise InvalidInputError(
            f'The name "{name}" is taken. Records refer to keys by name, so none is reused.'
        )
    secret = KEY_PREFIX + secrets.token_hex(32)
    key = Key(name, hash_of(secret.encode()), access.value, datetime.now(UTC), None)
    await connection.execute(insert(api_keys).values(key._asdict()))
    return secret


async def revoke_key(connection: AsyncConnection, name: str) -> None:
    """Revoke a key. Its row stays, so that revoking the last key does not open the server to everyone."""
    names = [key.name for key in await list_keys(connection)]
    if name not in names:
        # The name is not quoted: someone may have pasted the key itself.
        raise NotFoundError(f"No key has that name. The names are: {', '.join(names) or 'none'}.")
    in_force = (api_keys.c.name == name) & api_keys.c.revoked_at.is_(None)
    await connection.execute(update(api_keys).where(in_force).values(revoked_at=datetime.now(UTC)))
