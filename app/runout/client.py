"""A client for a Runout server. It loads nothing heavier than httpx until it is given a frame."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote

import httpx

from runout.core.errors import Notice, RunoutError

if TYPE_CHECKING:
    import polars as pl

Row = dict[str, Any]
Table = str | os.PathLike[str] | bytes | IO[bytes] | Sequence[Mapping[str, Any]]
Frame = TypeVar("Frame")

# Marks where a frame's own columns end in the answer.
_MARKER = "runout row"


class ServerError(RunoutError):
    """The server's refusal of a request. `errors` lists each fault of the input, with its field."""

    def __init__(
        self, detail: str, status: int = 0, errors: Sequence[Notice] = (), request_id: str | None = None
    ) -> None:
        super().__init__(detail)
        self.detail, self.status, self.errors, self.request_id = detail, status, tuple(errors), request_id


class Client:
    """Calls a Runout server.

    Keyword `options` are a route's query parameters: `model`, `level`, an input for every row and so on.

    The key is by default that in RUNOUT_API_KEY. Pass `http` for a proxy, certificates or retries.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 300,
        http: httpx.Client | None = None,
    ) -> None:
        key = (api_key or os.environ.get("RUNOUT_API_KEY", "")).strip()
        self._url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._http = http or httpx.Client(timeout=timeout)
        self.last_request_id: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def tasks(self) -> list[Row]:
        """Return every task with its inputs, outputs and models."""
        return list(self._send("GET", ["tasks"]).json())

    def predict(self, task: str, inputs: Mapping[str, Any], **options: Any) -> Row:
        """Return the answer for one case, with its `outputs` and `warnings`."""
        return dict(self._send("POST", ["predict", task], options, body=inputs).json())

    def batch(self, task: str, table: Table, **options: Any) -> list[Row]:
        """Score a file or a list of rows, and return the rows with answers. A failed row has an `error`."""
        return list(self._batch(task, table, {**options, "format": "json"}).json())

    def batch_to_file(self, task: str, table: Table, output: str | os.PathLike[str], **options: Any) -> int:
        """Save the answer in the format that its extension names. Returns how many rows failed."""
        format = Path(output).suffix.lower().removeprefix(".")
        response = self._batch(task, table, {"format": format, **options})
        Path(output).write_bytes(response.content)
        return int(response.headers["X-Failed-Rows"])

    def batch_frame(self, task: str, frame: Frame, **options: Any) -> Frame:
        """Return a polars or pandas frame with the answers added. It keeps its own types and index."""
        import polars as pl

        given: Any = frame
        is_polars = hasattr(given, "write_csv")
        sent = (given if is_polars else _from_pandas(given)).with_columns(pl.lit(0).alias(_MARKER))
        sent.write_parquet(file := io.BytesIO(), compression="lz4", statistics=False)
        reply = pl.read_parquet(self._batch(task, file.getvalue(), {**options, "format": "parquet"}).content)
        headers = reply.columns
        answers = reply[:, headers.index(_MARKER) + 1 :]
        renamed = {name: f"{name} (given)" for name in answers.columns if f"{name} (given)" in headers}
        scored: Frame
        if is_polars:
            scored = given.rename(renamed, strict=False).with_columns(answers)
        else:
            scored = given.rename(columns=renamed).assign(
                **{c.name: c.to_numpy(writable=True) for c in answers}
            )
        return scored

    def history(self, **filters: Any) -> Iterator[Row]:
        """Yield the recorded requests, newest first. Pages are fetched as they are needed."""
        while True:
            response = self._send("GET", ["requests"], filters)
            yield from response.json()
            if "next" not in response.links:
                return
            # Only the cursor is taken from the link, so the key goes to no other address.
            filters["cursor"] = httpx.URL(response.links["next"]["url"]).params["cursor"]

    def request(self, request_id: str) -> Row:
        """Return the record of one request: what was asked and what was answered."""
        return dict(self._send("GET", ["requests", request_id]).json())

    def result(self, request_id: str) -> Any:
        """Fetch a recorded answer again: a prediction, or a table's rows."""
        return self._send("GET", ["requests", request_id, "result"], {"format": "json"}).json()

    def _batch(self, task: str, table: Table, options: Mapping[str, Any]) -> httpx.Response:
        with ExitStack() as stack:
            if isinstance(table, str | os.PathLike):
                table = stack.enter_context(Path(table).open("rb"))
            if isinstance(table, bytes) or hasattr(table, "read"):
                return self._send("POST", ["batch", task], options, files={"file": table})
            if not isinstance(table, Sequence):
                raise TypeError(
                    "A table is a path, a file or a list of rows. For a data frame, use batch_frame."
                )
            return self._send("POST", ["batch", task], options, body=list(table))

    def _send(
        self,
        method: str,
        path: Sequence[str],
        options: Mapping[str, Any] | None = None,
        *,
        body: object = None,
        files: Any = None,
    ) -> httpx.Response:
        url = "/".join([self._url, "v1", *(quote(part, safe="") for part in path)])
        query = {name: _parameter(value) for name, value in (options or {}).items() if value is not None}
        headers, content = dict(self._headers), None
        if body is not None:
            # NaN is let through, so that the server can name its field. numpy's numbers have `item`.
            content = json.dumps(
                body, default=lambda value: value.item() if hasattr(value, "item") else str(value)
            )
            headers["Content-Type"] = "application/json"
        response = self._http.request(
            method, url, params=query, headers=headers, content=content, files=files
        )
        if method == "POST":
            self.last_request_id = response.headers.get("X-Request-Id")
        if not response.is_success:
            raise _refusal(response)
        return response


def _from_pandas(frame: Any) -> "pl.DataFrame":
    """Convert a pandas frame, without its index. A column of Python objects, which may be mixed, is text."""
    import polars as pl

    objects = {name: "string" for name, kind in frame.dtypes.items() if kind == "object"}
    return pl.from_pandas(frame.astype(objects).rename(columns=str))


def _parameter(value: Any) -> Any:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={header}" for name, header in value.items())
    return value.isoformat() if isinstance(value, date) else value


def _refusal(response: httpx.Response) -> ServerError:
    """Return the error for a failed response, which may be a proxy's page and not a problem document."""
    problem = response.json() if response.headers.get("Content-Type") == "application/problem+json" else {}
    return ServerError(
        problem.get("detail") or f"{response.status_code} {response.reason_phrase}: {response.text[:200]}",
        response.status_code,
        [Notice(fault["code"], fault["field"], fault["message"]) for fault in problem.get("errors", ())],
        response.headers.get("X-Request-Id"),
    )
