"""`POST /v1/terrain/{task}`: terrain files in, a row with its shapes out for each basin or slide."""

import asyncio
import base64
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode
from weakref import WeakKeyDictionary

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from runout.api import KEY_NAME
from runout.api.bodies import Upload, received
from runout.api.errors import printable, problem_responses
from runout.api.query import ReadingOptions, read_options
from runout.api.recording import Handler
from runout.api.results import TABLE_RESPONSE, answer_with_table
from runout.api.routes import Signature, TaskRouter
from runout.api.schemas import with_inputs
from runout.core.errors import needing_extra, refusal, without_repeats
from runout.core.fields import Input
from runout.core.task import Task
from runout.service.app import Service
from runout.store.record import Record
from runout.tables.options import HELP, MEDIA_TYPES, Format, Shape
from runout.terrain.options import DEM, FILES, OUTLETS, RELEASES, TerrainOptions, files_of

if TYPE_CHECKING:
    from runout.service.terrain import TerrainAnalysis

_log = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 100
_BASINS = """
Measures basins on a terrain model and scores them: those above `outlets`, or else every segment of the
network. The answer is a batch's, with the measures as columns. Repeat an input to get a row for each value.
"""
_SLIDES = """
Traces each of the `releases` down a terrain model, and answers along that profile. In GeoJSON a row is its
line, with its speed at each vertex, its likely stop and its farthest one.
"""


class TerrainQuery(TerrainOptions, ReadingOptions):
    """The query parameters for reading terrain files and writing the answer."""

    format: Format | None = Field(None, description="The answer's format: csv, or geojson with a preview.")
    geometry: Shape | None = Field(None, description=HELP["geometry"])
    preview: int | None = Field(
        None,
        ge=2,
        le=4000,
        description="Answer with an object of `rows`, `warnings` and `hillshade`, which has an `image` of at "
        "most this many pixels a side, in Web Mercator, and its `bounds`: west, south, east and north.",
    )


class RunProgress(BaseModel):
    """A terrain request that is waiting or running."""

    request_id: str
    task: str
    stage: str
    seconds: float = Field(description="The time since its files arrived.")


@dataclass
class Run:
    """A terrain request from the arrival of its files until its answer is ready."""

    record: Record
    stage: str = "Waiting for another terrain"
    started: float = field(default_factory=monotonic)

    def advance(self, stage: str) -> None:
        """Note the stage that begins, for the progress route and the log."""
        self.stage = stage
        _log.info("%s.", stage, extra={"request_id": self.record.id})


def router(service: Service) -> TaskRouter:
    """Return a route for each task that can be asked with terrain."""
    routes = TaskRouter(service, "terrain", "Terrain")
    for task in filter(files_of, service.catalog.tasks.values()):
        description = f"{task.summary}\n{_BASINS if task.terrain else _SLIDES}"
        routes.add_task(task, _handler(service, task), task.title, description, partial(_signature, task))
    return routes


def progress_router(service: Service) -> APIRouter:
    """Return the route that says how far terrain requests have come."""
    routes = APIRouter(tags=["Terrain"], responses=problem_responses(400, 401, 403, 429, 503))

    @routes.get("/v1/terrain/progress")
    async def terrain_progress(request: Request) -> list[RunProgress]:
        """The stage of each terrain request that this worker holds for your key, the oldest first."""
        return [
            RunProgress(
                request_id=id,
                task=run.record.task,
                stage=run.stage,
                seconds=round(monotonic() - run.started, 1),
            )
            for id, run in _RUNS.items()
            if run.record.key_name == request.scope.get(KEY_NAME)
        ]

    return routes


# These belong to the process, as does the memory that a run takes.
_RUNS: dict[str, Run] = {}
_TURNS: WeakKeyDictionary[Service, asyncio.Lock] = WeakKeyDictionary()


def _inputs(task: Task) -> dict[str, Input]:
    asked = task.profile.whole if task.profile and not task.terrain else task
    return {field.name: field for field in asked.inputs}


def _signature(task: Task) -> Signature:
    files = {
        name: {"type": "string", "format": "binary", "description": FILES[name]} for name in files_of(task)
    }
    form: dict[str, Any] = {
        "type": "object",
        "properties": files,
        "required": [DEM] if task.terrain else [DEM, RELEASES],
    }
    return Signature(
        with_inputs(TerrainQuery, _inputs(task)), {"multipart/form-data": {"schema": form}}, TABLE_RESPONSE
    )


def _handler(service: Service, task: Task) -> Handler:
    async def terrain(request: Request, record: Record) -> Response:
        record.rows = 0
        async with received(request, files_of(task), len(FILES)) as uploads:
            _RUNS[record.id] = run = Run(record)
            try:
                # A terrain can take gigabytes, so they run one at a time, and wait without holding a thread.
                async with _TURNS.setdefault(service, asyncio.Lock()):
                    return await service.jobs.run(
                        lambda: _answer(service, task, uploads, record, run.advance)
                    )
            finally:
                del _RUNS[record.id]

    return terrain


def _answer(
    service: Service, task: Task, uploads: Sequence[Upload], record: Record, progress: Callable[[str], None]
) -> Response:
    progress("Reading the files")
    described = [{"field": upload.field, **upload.describe()} for upload in uploads]
    record.inputs = orjson.dumps({"files": described}).decode()
    # A browser sends an empty file with no name for one that was not picked.
    picked = [(u.field, u) for u, about in zip(uploads, described, strict=True) if u.name or about["bytes"]]
    named: Mapping[str, Upload] = without_repeats(picked)
    if DEM not in named:
        raise refusal("missing", DEM, "The form has no file under this name.")
    options, given = _read_query(task, record.query)
    model = options.choose_model(service.catalog, task, record)
    with needing_extra("terrain", "Terrain"):
        from runout.service.terrain import TerrainAnalysis
        from runout.service.terrain_request import Submission
        from runout.tables.map_files import File

    submission = Submission(
        files={name: File(_name(upload), upload.file.read()) for name, upload in named.items()},
        given=given,
        options=options,
        reading=options.reading(
            named.get(OUTLETS) or named.get(RELEASES) or named[DEM], (), service.settings.max_rows
        ),
        level=options.level,
        format=options.format or ("geojson" if options.preview else "csv"),
        geometry=options.geometry,
    )
    analysis = TerrainAnalysis(task, model, submission, progress)
    response = answer_with_table(service, record, analysis.layout, analysis.frames())
    return _with_preview(response, analysis, options.preview) if options.preview else response


def _read_query(task: Task, query: str) -> tuple[TerrainQuery, dict[str, list[str]]]:
    """Return the options, and the values of each input. Only an input may be repeated."""
    inputs, given, others = _inputs(task), defaultdict(list), []
    for name, value in parse_qsl(query):
        if name in inputs:
            given[name].append(value)
        else:
            others.append((name, value))
    options = read_options(_query_schema(task), urlencode(others))
    if options.preview and options.format not in (None, "json", "geojson"):
        raise refusal("invalid", "preview", "A preview comes only with format=geojson or json.")
    return options, given


@cache
def _query_schema(task: Task) -> type[TerrainQuery]:
    """The schema lists the inputs too, so that a misspelt one is told their names."""
    return with_inputs(TerrainQuery, _inputs(task), as_text=True)


def _name(upload: Upload) -> str:
    return "".join(filter(str.isprintable, printable(upload.name or "")))[-_MAX_NAME_LENGTH:] or upload.field


def _with_preview(table: Response, analysis: "TerrainAnalysis", pixels: int) -> Response:
    """Wrap a table's JSON in an object that also has the terrain's hillshade."""
    from runout.terrain.hillshade import hillshade

    shade = hillshade(analysis.dem, pixels)
    image = "data:image/png;base64," + base64.b64encode(shade.png).decode()
    about = {"hillshade": {"image": image, "bounds": shade.bounds}, "warnings": analysis.layout.notes}
    assert isinstance(table, StreamingResponse)

    async def pieces() -> AsyncIterator[Any]:
        yield orjson.dumps(about)[:-1] + b',"rows":'
        async for piece in table.body_iterator:
            yield piece
        yield b"}"

    headers = {name: table.headers[name] for name in ("X-Rows", "X-Failed-Rows")}
    return StreamingResponse(pieces(), headers=headers, media_type=MEDIA_TYPES["json"])
