"""One request and what it was told."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version

from runout.store.ids import new_id, time_of

RELEASE = version("runout")


@dataclass(slots=True, kw_only=True)
class Record:
    """A row of `requests`. A route fills it in as it works; nothing is answered until it is committed.

    Attributes:
        id: A UUID of version 7, so ids sort by time.
        kind: The route that was asked: predict, batch and so on.
        release: The version of Runout that answered.
        query: The URL's query string.
        inputs: JSON: the request's body, or a description of its upload.
        answer: JSON: the answer, the problem document, or a description of the table in `parts`.
        fingerprint: A hash of the request, kept with an idempotency key to notice the key's reuse.
        parts: The answer's rows as Parquet files, in order, after the `parts_ahead` that are in the
            database already.
        parts_have_sites: False if no row of those has a site's id or a position.
    """

    id: str = field(default_factory=new_id)
    kind: str
    task: str
    model: str | None = None
    model_version: str | None = None
    release: str = RELEASE
    key_name: str | None = None
    scenario: str | None = None
    site_id: str | None = None
    status: int = 200
    duration_ms: float = 0.0
    rows: int = 1
    failed_rows: int = 0
    query: str = ""
    inputs: str = "null"
    answer: str = "null"
    idempotency_key: str | None = None
    fingerprint: str | None = None
    parts: Iterable[bytes] | None = None
    parts_ahead: int = 0
    parts_have_sites: bool = True

    @property
    def received_at(self) -> datetime:
        """The time in the id, so that the two never disagree about which request came first."""
        return time_of(self.id)

    @property
    def has_only_refused_sites(self) -> bool:
        """Whether it is a table of sites, and every row so far was refused."""
        return self.parts_have_sites and 0 < self.rows == self.failed_rows

    @property
    def may_have_sites(self) -> bool:
        """False only if the index of sites need not look at it. JSON may spell a name with escapes."""
        if self.parts is not None:
            return self.parts_have_sites
        if self.status != 200 and ("site_id" in self.inputs or self.query):
            return True
        return bool(self.site_id or "latitude" in self.inputs or "\\u" in self.inputs)
