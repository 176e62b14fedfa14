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
File = str | os.PathLike[str] | bytes | IO[bytes]
Table = File | Sequence[Mapping[str, Any]]
Frame = TypeVar("Frame")

# Marks where a frame's own columns end in the answer.
_MARKER = "runout row"
_TERRAIN_FILES = ("outlets", "releases", "dnbr", "severity", "soil_kf", "perimeter")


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
        return list(self._send("GET", ["v1", "tasks"]).json())

    def predict(self, task: str, inputs: Mapping[str, Any], **options: Any) -> Row:
        """Return the answer for one case, with its `outputs` and `warnings`."""
        return dict(self._send("POST", ["v1", "predict", task], options, body=inputs).json())

    def batch(self, task: str, table: Table, **options: Any) -> list[Row]:
        """Score a file or a list of rows, and return the rows with answers. A failed row has an `error`."""
        return list(self._post_table("batch", task, table, {**options, "format": "json"}).json())

    def batch_to_file(self, task: str, table: Table, output: str | os.PathLike[str], **options: Any) -> int:
        """Save the answer in the format of the output's extension, and return how many rows failed."""
        return _save(self._post_table("batch", task, table, _format_of(output) | options), output)

    def batch_frame(self, task: str, frame: Frame, **options: Any) -> Frame:
        """Return a polars or pandas frame with the answers added. It keeps its own types and index."""
        return self._post_frame("batch", task, frame, options)

    def forecast(self, task: str, table: Table | None = None, **options: Any) -> list[Row]:
        """Score stored sites again, and return the rows as `batch` does, with every input that was used.

        The table has `site_id`, an optional `valid_at` and the inputs that change. With no table, every site
        of the task is scored with the inputs among the options.
        """
        return list(self._post_table("forecast", task, table, {**options, "format": "json"}).json())

    def forecast_to_file(
        self, task: str, table: Table | None, output: str | os.PathLike[str], **options: Any
    ) -> int:
        """Save a forecast as `batch_to_file` saves a batch, and return how many rows failed."""
        return _save(self._post_table("forecast", task, table, _format_of(output) | options), output)

    def forecast_frame(self, task: str, frame: Frame, **options: Any) -> Frame:
        """Return a polars or pandas frame of changes, with its sites' other inputs and the answers added."""
        return self._post_frame("forecast", task, frame, options)

    def terrain(self, task: str, dem: File, **options: Any) -> list[Row]:
        """Measure and score the basins or slides of a terrain model, and return a row for each.

        The options `outlets`, `releases`, `dnbr`, `severity`, `soil_kf` and `perimeter` are further files,
        though a number for `soil_kf` is an input. A list of values for an input gives a row for each.
        """
        return list(self._post_terrain(task, dem, {**options, "format": "json"}).json())

    def terrain_to_file(self, task: str, dem: File, output: str | os.PathLike[str], **options: Any) -> int:
        """Save the answer of `terrain`, and return how many rows failed. gpkg and geojson hold shapes."""
        return _save(self._post_terrain(task, dem, _format_of(output) | options), output)

    def layer(self, task: str, **filters: Any) -> Iterator[Row]:
        """Yield the sites on a task's map as GeoJSON features. Pages are fetched as they are needed.

        A filter is a class output, as in `warn="yes"` or `size_class=["large", "giant"]`, or `in_range`,
        `status`, `stale`, `bbox`, `datetime` or `scenario`.
        """
        joined = {
            name: ",".join(map(str, value)) if isinstance(value, list | tuple | set) else value
            for name, value in filters.items()
        }
        for page in self._pages(["ogc", "collections", task, "items"], {"limit": 1000} | joined):
            yield from page["features"]

    def withdraw(self, request_id: str) -> Row:
        """Take a wrong request off the maps and site histories. The record keeps it, and who withdrew it."""
        return dict(self._send("DELETE", ["v1", "requests", request_id]).json())

    def retire(self, site_id: str, task: str | None = None) -> list[Row]:
        """Take a site off the maps and out of forecasts, for one task or all.

        Returns a record for each layer that it left. To put it back, `withdraw` that record.
        """
        return list(self._send("DELETE", ["v1", "sites", site_id], {"task": task}).json())

    def observe(self, task: str, table: Table, **options: Any) -> list[Row]:
        """Record what happened: `site_id`, `observed_at` and the measured columns.

        Each row of the answer says whether it was recorded and paired with an answer, or has an `error`.
        """
        return list(self._post_table("observations", task, table, {**options, "format": "json"}).json())

    def observations(self, task: str, **filters: Any) -> Iterator[Row]:
        """Yield a task's observations, each beside the answer that it is paired with."""
        for page in self._pages(["v1", "observations", task], filters):
            yield from page

    def withdraw_observation(self, task: str, observation_id: str) -> Row:
        """Stop counting one mistaken observation. To withdraw a whole upload, use `withdraw`."""
        return dict(self._send("DELETE", ["v1", "observations", task, observation_id]).json())

    def skill(self, task: str, **filters: Any) -> list[Row]:
        """Return how each model version did on the observations, beside the figures of its card."""
        return list(self._send("GET", ["v1", "tasks", task, "skill"], filters).json())

    def history(self, **filters: Any) -> Iterator[Row]:
        """Yield the recorded requests, newest first. Pages are fetched as they are needed."""
        for page in self._pages(["v1", "requests"], filters):
            yield from page

    def request(self, request_id: str) -> Row:
        """Return the record of one request: what was asked and what was answered."""
        return dict(self._send("GET", ["v1", "requests", request_id]).json())

    def result(self, request_id: str) -> Any:
        """Fetch a recorded answer again: a prediction, or a table's rows."""
        return self._send("GET", ["v1", "requests", request_id, "result"], {"format": "json"}).json()

    def _pages(self, path: Sequence[str], filters: Row) -> Iterator[Any]:
        while True:
            response = self._send("GET", path, filters)
            page = response.json()
            yield page
            links = page["links"] if isinstance(page, dict) else response.links.values()
            following = [link.get("href") or link["url"] for link in links if link["rel"] == "next"]
            if not following:
                return
            # Only the cursor is taken from the link, so the key goes to no other address.
            filters = filters | {"cursor": httpx.URL(following[0]).params["cursor"]}

    def _post_table(self, kind: str, task: str, table: Table | None, options: Row) -> httpx.Response:
        path = ["v1", kind, task]
        if kind == "forecast":
            # A failed gauge may give None. If it were left out, the stored value would answer for it.
            options = {name: "" if value is None else value for name, value in options.items()}
        if table is None:
            return self._send("POST", path, options)
        if _is_file(table):
            return self._post_files(path, {"file": table}, options)
        if not isinstance(table, Sequence):
            remedy = "pass its rows" if kind == "observations" else f"use {kind}_frame"
            raise TypeError(f"A table is a path, a file or a list of rows. For a data frame, {remedy}.")
        return self._send("POST", path, options, body=list(table))

    def _post_frame(self, kind: str, task: str, frame: Frame, options: Row) -> Frame:
        import polars as pl

        given: Any = frame
        is_polars = hasattr(given, "write_csv")
        sent = (given if is_polars else _from_pandas(given)).with_columns(pl.lit(0).alias(_MARKER))
        sent.write_parquet(file := io.BytesIO(), compression="lz4", statistics=False)
        reply = pl.read_parquet(
            self._post_table(kind, task, file.getvalue(), {**options, "format": "parquet"}).content
        )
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

    def _post_terrain(self, task: str, dem: File, options: Row) -> httpx.Response:
        files = {name: options.pop(name) for name in _TERRAIN_FILES if _is_file(options.get(name))}
        return self._post_files(["v1", "terrain", task], {"dem": dem} | files, options)

    def _post_files(self, path: Sequence[str], files: Row, options: Row) -> httpx.Response:
        with ExitStack() as stack:
            opened = {
                name: stack.enter_context(Path(file).open("rb"))
                if isinstance(file, str | os.PathLike)
                else file
                for name, file in files.items()
            }
            return self._send("POST", path, options, files=opened)

    def _send(
        self,
        method: str,
        path: Sequence[str],
        options: Mapping[str, Any] | None = None,
        *,
        body: object = None,
        files: Any = None,
    ) -> httpx.Response:
        url = "/".join([self._url, *(quote(part, safe="") for part in path)])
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


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike | bytes) or hasattr(value, "read")


def _format_of(output: str | os.PathLike[str]) -> Row:
    return {"format": Path(output).suffix.lower().removeprefix(".")}


def _save(response: httpx.Response, output: str | os.PathLike[str]) -> int:
    """Write a table's answer to a file, and return how many of its rows failed."""
    Path(output).write_bytes(response.content)
    return int(response.headers["X-Failed-Rows"])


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
