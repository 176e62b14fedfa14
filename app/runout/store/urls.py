"""Parses the database's URL and chooses the backend.

No message here quotes any of the URL, since any part of it may be a misplaced password.
"""

import os
import re
import ssl
import unicodedata
from pathlib import Path
from urllib.parse import unquote, urlencode

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from runout.core.errors import RunoutError
from runout.store.database import Database, PostgresTarget

_URL_FORMS = (
    "RUNOUT_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path/to/file.db."
)
_ESCAPES = "In RUNOUT_DATABASE_URL, write @ / ? # and & in a name or password as %40 %2F %3F %23 and %26."
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::[0-9]{0,5})?"
_POSTGRES_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^:@]*)(?::(?P<password>[^@]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)

# libpq's options, as in https://www.postgresql.org/docs/current/libpq-connect.html. asyncpg reads these
# itself, or passes them to the server, as it does with any name that it does not know.
_DRIVER_OPTIONS = {
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service"),
    *("krbsrvname", "gsslib"),
    *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "target_session_attrs"),
    *("application_name", "options"),
}
_NUMERIC_OPTIONS = (
    *("connect_timeout", "tcp_user_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
)
# None of these protects anything. `pgbouncer` is not libpq's, but some hosted services add it.
_IGNORED = ("client_encoding", "sslsni", "sslcompression", "gssdelegation", "load_balance_hosts", "pgbouncer")
# Protections that asyncpg cannot give, each with the values that do not demand it.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
}
_ENVIRONMENT_VARIABLES = {
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "channel_binding": "PGCHANNELBINDING",
    "sslrootcert": "PGSSLROOTCERT",
    "require_auth": "PGREQUIREAUTH",
    "requirepeer": "PGREQUIREPEER",
    "sslcrldir": "PGSSLCRLDIR",
    "sslcertmode": "PGSSLCERTMODE",
    "gssencmode": "PGGSSENCMODE",
}


def database_at(url: str) -> Database:
    """Return the database that a URL names. Only its driver is imported, which shortens start-up."""
    if url.strip().startswith(("postgresql://", "postgres://")):
        from runout.store.postgres import Postgres

        return Postgres(read_postgres_url(url.strip()))
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise RunoutError(_URL_FORMS) from None
    if parsed.drivername == "sqlite" and parsed.database and parsed.database != ":memory:":
        from runout.store.sqlite import Sqlite

        return Sqlite(Path(parsed.database).expanduser().absolute())
    raise RunoutError(_URL_FORMS)


def read_postgres_url(url: str) -> PostgresTarget:
    """Turn a URL for libpq into one for asyncpg.

    The URL is split here, because the standard library's parser quotes a password that it cannot read.
    """
    # With one of these before the last @, nobody can tell where the password ends.
    if re.search(r"[/?#@]", url.partition("://")[2].rpartition("@")[0]):
        raise RunoutError(_ESCAPES)
    if not (parts := _POSTGRES_URL.fullmatch(url)):
        raise RunoutError(_URL_FORMS)
    options = _as_options(parts) | _read_options(parts["query"] or "")
    quoted = [value for name, value in options.items() if "password" not in name]
    # A mistyped separator, such as a full-width colon, leaves the password in a part that errors quote.
    if ":" in _normalised(options.get("user", "")) or any(
        re.search(r"password\s*=", _normalised(text)) for text in quoted
    ):
        raise RunoutError(_URL_FORMS)
    login = f"{parts['user']}{':***' if parts['password'] else ''}@" if parts["user"] else ""
    location = f"postgresql://{login}{parts['hosts']}/{parts['dbname'] or ''}"

    options = {
        name: os.environ[key] for name, key in _ENVIRONMENT_VARIABLES.items() if os.environ.get(key)
    } | options
    options.setdefault("application_name", options.pop("fallback_application_name", "runout"))
    numbers = {name: _whole_number(name, options.pop(name)) for name in _NUMERIC_OPTIONS if name in options}
    for name in _IGNORED:
        options.pop(name, None)
    replaces_channel_binding = _apply_security(options)
    if address := options.pop("hostaddr", None):
        if options.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full":
            raise RunoutError("Runout cannot verify a server's name through hostaddr. Give only its host.")
        options["host"] = f"[{address}]" if ":" in address else address
    dsn = f"postgresql://?{urlencode(options, errors='surrogateescape')}"
    return PostgresTarget(dsn, location, numbers, replaces_channel_binding)


def _as_options(parts: re.Match[str]) -> dict[str, str]:
    """Return the parts of the URL before the question mark, under libpq's names for them."""
    hosts, ports = zip(
        *(re.split(r"(?::|$)(?=[0-9]*$)", host, maxsplit=1) for host in parts["hosts"].split(",")),
        strict=True,
    )
    given = {name: parts[name] for name in ("user", "password", "dbname")}
    given |= {"host": ",".join(hosts), "port": any(ports) and ",".join(port or "5432" for port in ports)}
    return {name: unquote(value) for name, value in given.items() if value}


def _read_options(query: str) -> dict[str, str]:
    """Return the options after the question mark. As in libpq, a plus sign is not a space."""
    known = {
        *_DRIVER_OPTIONS,
        *_NUMERIC_OPTIONS,
        *_IGNORED,
        *_ENVIRONMENT_VARIABLES,
        "fallback_application_name",
        "hostaddr",
        "ssl",
    }
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = map(unquote, pair.partition("="))
        # An unknown name after a password may be the rest of that password, and the server would quote it.
        follows_password = name not in known and options.keys() & {"password", "sslpassword"}
        if follows_password or not (equals and re.fullmatch(r"[\w.]+", name)):
            raise RunoutError(f"Each option must look like name=value, with a password last. {_ESCAPES}")
        options[name] = value
    return options


def _apply_security(options: dict[str, str]) -> bool:
    """Meet each demand for security, or refuse it. Return whether channel binding was demanded.

    Channel binding proves that nobody sits between client and server. asyncpg lacks it, so the server's
    certificate and name are verified instead, which proves the same.
    """
    for name, harmless in _UNSUPPORTED.items():
        if (value := options.pop(name, "")) and value not in harmless:
            raise RunoutError(
                f"Runout cannot give the protection that the database option {name} demands. "
                "Remove it, and use sslmode=verify-full to be sure of the server."
            )
    if options.get("ssl") == "true":
        del options["ssl"]
        options.setdefault("sslmode", "require")
    binding = options.pop("channel_binding", "prefer")
    if binding not in ("disable", "prefer", "require"):
        raise RunoutError("The database option channel_binding must be disable, prefer or require.")
    if binding == "require" and not Path("~/.postgresql/root.crt").expanduser().exists():
        options.setdefault("sslrootcert", "system")
    if binding == "require" or options.get("sslrootcert") == "system":
        if options.get("sslmode") == "disable":
            raise RunoutError("channel_binding=require and sslrootcert=system need TLS, not sslmode=disable.")
        options["sslmode"] = "verify-full"
    if options.get("sslrootcert") == "system":
        paths = ssl.get_default_verify_paths()
        options["sslrootcert"] = paths.cafile or paths.openssl_cafile
    return binding == "require"


def _whole_number(name: str, text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", text.strip()):
        raise RunoutError(f"The database option {name} must be a whole number.")
    return int(text)


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
