"""Loads the models, and follows the folder of the user's own, so that a running server serves what is in it.

Each change makes a new `Catalog` and never alters the old one. A request that has chosen a model therefore
finishes with that version, and with the versions of the models that it asks.
"""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from zipfile import ZipFile

from runout.core.catalog import Catalog, model_folders
from runout.core.errors import ModelError
from runout.core.learned.model import MODEL_FILES, LearnedModel, read_model_files
from runout.core.scoring import score
from runout.core.task import Task
from runout.hazards import BUNDLED_MODELS, all_tasks
from runout.settings import Settings

_log = logging.getLogger(__name__)

# Polled, since a network file system sends no events for what another machine writes.
SCAN_SECONDS = 1.0
# Replacing a folder leaves a moment in which there is none, so a shorter absence is not a removal.
REMOVAL_SECONDS = 3.0

_Stamp = tuple[tuple[int, ...] | None, ...]


def open_catalog(settings: Settings) -> Catalog:
    """Load every task, with the bundled models and the user's own."""
    return Catalog(all_tasks(), [BUNDLED_MODELS, settings.models_dir], settings.default_models)


@dataclass
class _Folder:
    """What is known of one model's folder. `model` is its last good version; `fault` is what is wrong now."""

    model: LearnedModel | None = None
    fault: str | None = None
    stamp: _Stamp | None = None
    copy_stamp: _Stamp | None = None
    missing_since: float | None = None


class ModelWatcher:
    """Keeps `catalog` in step with the models folder. A broken folder's last good model keeps answering.

    `broken` names each such folder as `task/name`, with its fault. The workers of one server share the folder
    `copies`, which holds each last good model, so that a worker that starts late serves what the others do.
    """

    def __init__(self, bundled: Catalog, settings: Settings, copies: Path | None = None) -> None:
        """Load the user's models. Raise `ModelError` for a broken one, unless this joins a running server."""
        self._bundled, self._copies = bundled, copies
        self._root, self._defaults = settings.models_dir, settings.default_models
        self._folders: dict[str, _Folder] = {}
        self._has_garbage = False
        is_joining = copies is not None and copies.exists()
        if copies:
            self._folders = {
                f"{copy.parent.name}/{copy.stem}": _Folder() for copy in sorted(copies.glob("*/*.zip"))
            }
            copies.mkdir(exist_ok=True)
        self._served, self.broken = self._read_folders()
        if self.broken and not is_joining:
            raise ModelError(next(iter(self.broken.values())))
        self.catalog = self._catalog_with(self._served)

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Scan the folder regularly, off the event loop."""

        async def follow() -> None:
            while True:
                await asyncio.sleep(SCAN_SECONDS)
                try:
                    await asyncio.to_thread(self.scan)
                except Exception:
                    _log.exception("Cannot follow %s. The models that are loaded keep answering.", self._root)

        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()

    def scan(self) -> None:
        """Load what has changed, replace the catalog if a model did, and log each change once."""
        if self._has_garbage:
            # A catalog and its models refer to each other, and the collector cannot see how large graphs are.
            self._has_garbage = False
            gc.collect()
        served, broken = self._read_folders()
        if served != self._served:
            self.catalog, self._has_garbage = self._catalog_with(served), True
        for name in self._served.keys() - served.keys():
            _log.info("The model %s was removed, and is no longer served.", name)
        for name, model in served.items():
            if model is not self._served.get(name):
                _log.info("Serving version %s of the model %s.", model.version, name)
        for name, fault in broken.items():
            if fault != self.broken.get(name):
                outcome = f"Version {served[name].version} keeps answering." if name in served else ""
                _log.error("%s %s", fault, outcome or "It is not served.")
        self._served, self.broken = served, broken

    def _catalog_with(self, served: Mapping[str, LearnedModel]) -> Catalog:
        trained = [*self._bundled.trained, *served.values()]
        return Catalog(self._bundled.tasks.values(), [], self._defaults, trained)

    def _read_folders(self) -> tuple[dict[str, LearnedModel], dict[str, str]]:
        """Bring every folder up to date, and return the models to serve and the faults, by folder."""
        for path in model_folders(self._root):
            self._folders.setdefault(path.relative_to(self._root).as_posix(), _Folder())
        for name, folder in list(self._folders.items()):
            if _is_missing(self._root / name):
                self._note_missing(name, folder)
            else:
                self._load_if_changed(name, folder)
        folders = sorted(self._folders.items())
        return (
            {name: folder.model for name, folder in folders if folder.model},
            {name: folder.fault for name, folder in folders if folder.fault},
        )

    def _load_if_changed(self, name: str, folder: _Folder) -> None:
        path = self._root / name
        folder.missing_since = None
        # Taken before reading, so that a file that changes meanwhile is read again.
        stamp = _stamp(*(path / file for file in MODEL_FILES))
        if stamp != folder.stamp:
            try:
                task, files = self._bundled.task_of_new(path), read_model_files(path)
                # Only now, since a failure to read may pass with no change to the files.
                folder.stamp = stamp
                folder.model, folder.fault = _tried(task, path, files), None
                self._write_copy(name, files)
            except ModelError as error:
                folder.fault = str(error)
        if folder.fault:
            self._fall_back(name, folder)

    def _note_missing(self, name: str, folder: _Folder) -> None:
        """Forget a folder that has been gone for a while, unless the settings make its model a default."""
        folder.stamp, folder.missing_since = None, folder.missing_since or monotonic()
        self._fall_back(name, folder)
        if monotonic() - folder.missing_since < REMOVAL_SECONDS:
            return
        if folder.model and self._is_default(folder.model):
            folder.fault = (
                f"{self._root / name} is gone, but RUNOUT_DEFAULT_MODELS names its model. "
                "Restore the folder, or change that setting."
            )
            return
        del self._folders[name]
        if self._copies:
            (self._copies / f"{name}.zip").unlink(missing_ok=True)

    def _is_default(self, model: LearnedModel) -> bool:
        tasks = (self._bundled.tasks[task] for task, name in self._defaults.items() if name == model.name)
        return any(model.task.name in (t.name, t.delegation and t.delegation.delegate) for t in tasks)

    def _write_copy(self, name: str, files: Mapping[str, bytes]) -> None:
        """Keep a good model's files for the other workers, as one file that is replaced in one step."""
        if not self._copies:
            return
        draft = self._copies / f"{name}.{os.getpid()}.part"
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            with ZipFile(draft, "w") as archive:
                for file, content in files.items():
                    archive.writestr(file, content)
            draft.replace(self._copies / f"{name}.zip")
        except OSError as error:
            _log.warning("Cannot keep a copy of the model %s for other workers: %s", name, error)

    def _fall_back(self, name: str, folder: _Folder) -> None:
        """Take the last good version that any worker saw, if it is not the one that this worker has."""
        if not self._copies or (stamp := _stamp(copy := self._copies / f"{name}.zip")) == folder.copy_stamp:
            return
        with suppress(OSError), ZipFile(copy) as archive:
            path, files = self._root / name, {file: archive.read(file) for file in archive.namelist()}
            model, folder.copy_stamp = _tried(self._bundled.task_of_new(path), path, files), stamp
            if folder.model is None or folder.model.manifest != model.manifest:
                folder.model = model


def _tried(task: Task, folder: Path, files: Mapping[str, bytes]) -> LearnedModel:
    """Load a model and try it on its task's example. Any failure is a `ModelError`."""
    try:
        model = LearnedModel.from_files(task, folder, files)
        score(task, model, task.columns_of(task.example))
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{folder} holds a model that cannot answer ({error}). Train it again.") from error
    return model


def _is_missing(folder: Path) -> bool:
    """Return whether a folder is surely gone. One on a disk that fails to answer is broken, not removed."""
    try:
        folder.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _stamp(*paths: Path) -> _Stamp:
    """Return what changes when any of the files does, even if a copy preserves its time of modification."""
    stamps: list[tuple[int, ...] | None] = []
    for path in paths:
        try:
            status = path.stat()
            stamps.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            stamps.append(None)
    return tuple(stamps)
