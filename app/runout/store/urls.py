"""Which database a URL names."""

import re
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from runout.core.errors import RunoutError
from runout.store.database import Database

_URL_FORMS = (
    "RUNOUT_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path/to/file.db."
)


def database_at(url: str) -> Database:
    """Only the driver in use is imported, which shortens start-up."""
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise RunoutError(_URL_FORMS) from None
    if parsed.drivername == "sqlite" and parsed.database and parsed.database != ":memory:":
        from runout.store.sqlite import Sqlite

        return Sqlite(Path(parsed.database).expanduser().absolute())
    if parsed.drivername in ("postgresql", "postgres"):
        from runout.store.postgres import Postgres

        # The driver would split such a URL elsewhere, and quote part of the password in its complaint.
        if re.search(r"[/?#@]", url.partition("://")[2].rpartition("@")[0]):
            raise RunoutError(
                "In RUNOUT_DATABASE_URL, write @ / ? and # in a name or password as %40 %2F %3F and %23."
            )
        return Postgres(url, parsed.set(query={}).render_as_string(hide_password=True))
    raise RunoutError(_URL_FORMS)
