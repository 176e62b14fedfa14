"""Runs LIGGGHTS: one pour of grains, and from it a release for each design."""

import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from runout.core.arrays import Array
from runout.core.errors import RunoutError
from runout.hazards.velocity.simulation.front import Speeds, speeds
from runout.hazards.velocity.simulation.rig import Design, Resolution
from runout.hazards.velocity.simulation.scripts import (
    FRAMES_FILE,
    GRAINS_FILE,
    grains_data,
    pour_script,
    release_script,
)

ENGINE = "liggghts"
SCRIPT_FILE = "in.chute"


class EngineError(RunoutError):
    """The engine is missing, or a run failed."""


@dataclass(frozen=True)
class Pack:
    """Grains at rest in the source: x, y, z and radius. Every volume is the lower part of the same pack."""

    grains: Array
    resolution: Resolution

    @classmethod
    def poured(cls, resolution: Resolution, folder: Path) -> "Pack":
        """Always with soft grains: the pack is left unloaded, so it suits any modulus."""
        soft = replace(resolution, shear_modulus_pa=5e6, rayleigh_share=0.2)
        return cls(_frames(pour_script(soft), folder)[-1], resolution)

    def release(self, design: Design, folder: Path) -> Speeds:
        """Run a design, leaving the engine's input and output in a folder."""
        grains = self.grains[self.grains[:, 2] < design.source_height_m]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / GRAINS_FILE).write_text(grains_data(grains))
        return speeds(_frames(release_script(design, self.resolution), folder), design.slope_length_m)


def _frames(script: str, folder: Path) -> list[Array]:
    """Run a script, and read what it dumps: a row a grain."""
    if not (program := shutil.which(ENGINE)):
        raise EngineError(
            f"The simulations need the LIGGGHTS engine, and no {ENGINE} is on the PATH. "
            f"On Debian or Ubuntu: sudo apt-get install {ENGINE}"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCRIPT_FILE).write_text(script)
    command = [program, "-in", SCRIPT_FILE, "-log", "none", "-echo", "none"]
    # The engine's error messages can end in stray bytes.
    ended = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if ended.returncode:
        faults = [line for line in ended.stdout.splitlines() if "ERROR" in line] or ended.stderr.splitlines()
        raise EngineError(" ".join([f"{ENGINE} failed with status {ended.returncode}.", *faults[:2]]))
    # Nine lines head each frame.
    frames = (folder / FRAMES_FILE).read_text().split("ITEM: TIMESTEP")[1:]
    return [np.loadtxt(frame.splitlines(), skiprows=9, ndmin=2) for frame in frames]
