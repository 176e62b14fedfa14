"""Puts a model into the user's models folder, whole or not at all, and keeps what it replaces."""

import itertools
import json
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from runout.core.errors import InvalidInputError
from runout.core.manifest import MANIFEST_FILE, MODEL_NAME_PATTERN

# The catalog does not serve hidden folders.
EARLIER_VERSIONS = ".versions"


@dataclass
class Slot:
    """Write the model into `draft`. Afterwards it is in `folder`, and its predecessor in `retired`."""

    draft: Path
    folder: Path
    retired: Path | None = None


@contextmanager
def shelve(models_dir: Path, task: str, name: str, reserved: Collection[str]) -> Iterator[Slot]:
    """A bad name or a folder that cannot be written fails on entry, before the work of training."""
    if not re.fullmatch(MODEL_NAME_PATTERN, name):
        raise InvalidInputError(
            f'"{name}" cannot name a model. Use up to 64 lower-case letters, digits, "-" and "_", '
            "starting with a letter or a digit."
        )
    if name in reserved:
        raise InvalidInputError(f'"{name}" is a model that comes with {task}. Choose another name.')
    home = models_dir / task
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".training-", dir=home) as scratch:
        slot = Slot(Path(scratch) / name, home / name)
        yield slot
        with FileLock(home / ".lock"):
            _publish(slot)


def _publish(slot: Slot) -> None:
    if slot.folder.exists():
        slot.retired = slot.folder.rename(_resting_place(slot.folder))
    try:
        slot.draft.rename(slot.folder)
    except BaseException:
        if slot.retired:
            slot.retired.rename(slot.folder)
        raise


def _resting_place(folder: Path) -> Path:
    """A new folder named for the model's version, which the record of its answers quotes."""
    try:
        version = re.sub(r"\W", "", json.loads((folder / MANIFEST_FILE).read_bytes())["version"])
    except (OSError, ValueError, LookupError, TypeError):
        version = "damaged"
    archive = folder.parent / EARLIER_VERSIONS / folder.name
    archive.mkdir(parents=True, exist_ok=True)
    places = (archive / (f"{version}-{copy}" if copy > 1 else version) for copy in itertools.count(1))
    return next(place for place in places if not place.exists())
