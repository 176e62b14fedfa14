"""Simulates the chute with LIGGGHTS: one pour of grains, and from it a release for each design.

Results go into a table, from which an interrupted campaign resumes. In the engine's input, x runs down the
bed from the source's back wall, y across the bed, and z away from it.
"""

import csv
import math
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

import numpy as np

from runout.core.errors import InvalidInputError, RunoutError
from runout.core.fields import GRAVITY, Array
from runout.core.model import Evidence
from runout.hazards.velocity.training.rig import (
    CHUTE_WIDTH_M,
    DENSITY_KG_M3,
    FRONT_SHARE,
    POISSON_RATIO,
    SOURCE_LENGTH_M,
    Design,
    Resolution,
    Speeds,
    speeds,
)

ENGINE = "liggghts"
SCRIPT_FILE = "in.chute"

GRAINS_FILE = "grains.data"
FRAMES_FILE = "frames.dump"
FRAME_S = 0.025

_PREAMBLE = """\
units si
atom_style granular
atom_modify map array
boundary m m m
newton off
communicate single vel yes
soft_particles yes"""
# `cdt` is a constant torque against rolling, proportional to the normal force.
_CONTACT = "model hertz tangential history rolling_friction cdt"
# Loose grains in a column this high settle to more than the deepest source.
_POUR_HEIGHT_M = 0.7
# The engine wants a different prime above 10,000 for each thing that it draws at random.
_PRIMES = [n for n in range(10_001, 12_000, 2) if all(n % d for d in range(3, 110, 2))]
# A slide is at rest below this mean speed, once it has had time to start.
_AT_REST_M_S, _STARTED_S = 0.02, 0.4
# Only a slide on the very threshold of motion lasts so long.
_LONGEST_S = 5.0

HEADER = (*Design._fields, *Speeds._fields, *(field.name for field in fields(Resolution)), "evidence")
# Where those parts of a row begin.
_SPEEDS, _RESOLUTION = len(Design._fields), len(Design._fields) + len(Speeds._fields)


def pour_script(resolution: Resolution) -> str:
    """Return the script that fills the source on a level bed. It dumps each grain's x, y, z and radius."""
    shares = resolution.mass_shares
    templates = "\n".join(
        f"fix size{index} all particletemplate/sphere {_PRIMES[index]} atom_type 1 "
        f"density constant {DENSITY_KG_M3} radius constant {radius}"
        for index, radius in enumerate(shares)
    )
    grading = " ".join(f"size{index} {share:.2f}" for index, share in enumerate(shares.values()))
    return f"""\
{_PREAMBLE}
region source block 0 {SOURCE_LENGTH_M} 0 {CHUTE_WIDTH_M} 0 {_POUR_HEIGHT_M} units box
create_box 1 source
{_mechanics(resolution, restitution=0.3, rolling=0.01, static=0.35)}
{_wall("gate", "x", SOURCE_LENGTH_M)}
{templates}
fix grading all particledistribution/discrete {_PRIMES[6]} {len(shares)} {grading}
fix pour all insert/pack seed {_PRIMES[7 + resolution.seed]} distributiontemplate grading &
    insert_every once overlapcheck yes all_in yes volumefraction_region 0.33 region source
fix weight all gravity {GRAVITY} vector 0 0 -1
run {resolution.steps(0.6)}
# Nearly weightless, the pack keeps no strain to spring back when its top is taken off.
fix weight all gravity {GRAVITY / 50} vector 0 0 -1
run {resolution.steps(0.1)}
dump frames all custom 1 {FRAMES_FILE} x y z radius
run 0
"""


def release_script(design: Design, resolution: Resolution) -> str:
    """Return the script that runs until the front is past the foot or at rest. It dumps x, vx and mass."""
    angle, frame = math.radians(design.slope_angle_deg), resolution.steps(FRAME_S)
    return f"""\
{_PREAMBLE}
read_data {GRAINS_FILE}
{_mechanics(resolution, design.restitution, design.rolling_friction, design.static_friction)}
fix weight all gravity {GRAVITY} vector {math.sin(angle)} 0 {-math.cos(angle)}
region past block {design.slope_length_m} 1000 -1000 1000 -1000 1000 units box
variable arrived equal mass(all,past)/mass(all)>={FRONT_SHARE}
variable resting equal step>{resolution.steps(_STARTED_S)}&&vcm(all,x)<{_AT_REST_M_S}
variable over equal v_arrived||v_resting||step>{resolution.steps(_LONGEST_S)}
dump frames all custom {frame} {FRAMES_FILE} x vx mass
run 0 post no
label onward
run {frame} pre no post no
if "${{over}} == 0" then "jump SELF onward"
"""


def grains_data(grains: Array) -> str:
    """Return the engine's data file for grains, each given as x, y, z and radius."""
    atoms = "\n".join(
        f"{number} 1 {2 * radius} {DENSITY_KG_M3} {x} {y} {z}"
        for number, (x, y, z, radius) in enumerate(grains.tolist(), 1)
    )
    return f"""\
The source, at rest

{len(grains)} atoms
1 atom types
0 {SOURCE_LENGTH_M} xlo xhi
0 {CHUTE_WIDTH_M} ylo yhi
0 {grains[:, 2].max() + grains[:, 3].max()} zlo zhi

Atoms

{atoms}
"""


def _mechanics(resolution: Resolution, restitution: float, rolling: float, static: float) -> str:
    """Return the commands for contacts and walls. Grains meet the walls as they meet each other."""
    youngs_modulus = 2 * resolution.shear_modulus_pa * (1 + POISSON_RATIO)
    return "\n".join(
        [
            f"neighbor {min(resolution.mass_shares)} bin",
            "neigh_modify delay 0",
            f"fix young all property/global youngsModulus peratomtype {youngs_modulus}",
            f"fix poisson all property/global poissonsRatio peratomtype {POISSON_RATIO}",
            f"fix bounce all property/global coefficientRestitution peratomtypepair 1 {restitution}",
            f"fix rolling all property/global coefficientRollingFriction peratomtypepair 1 {rolling}",
            f"fix sliding all property/global coefficientFriction peratomtypepair 1 {static}",
            f"pair_style gran {_CONTACT}",
            "pair_coeff * *",
            _wall("bed", "z", 0),
            _wall("back", "x", 0),
            _wall("left", "y", 0),
            _wall("right", "y", CHUTE_WIDTH_M),
            "fix motion all nve/sphere",
            f"timestep {resolution.time_step_s}",
        ]
    )


def _wall(name: str, axis: str, position: float) -> str:
    return f"fix {name} all wall/gran {_CONTACT} primitive type 1 {axis}plane {position}"


class EngineError(RunoutError):
    """The engine is missing, or a run failed."""


@dataclass(frozen=True)
class Pack:
    """Grains at rest in the source: x, y, z and radius. Every volume is the lower part of the same pack."""

    grains: Array
    resolution: Resolution

    @classmethod
    def poured(cls, resolution: Resolution, folder: Path) -> "Pack":
        """Pour a pack. The grains are always soft: the pack is left unloaded, so it suits any modulus."""
        soft = replace(resolution, shear_modulus_pa=5e6, rayleigh_share=0.2)
        return cls(_frames(pour_script(soft), folder)[-1], resolution)

    def release(self, design: Design, folder: Path) -> Speeds:
        """Run a design, leaving the engine's input and output in a folder."""
        grains = self.grains[self.grains[:, 2] < design.source_height_m]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / GRAINS_FILE).write_text(grains_data(grains))
        return speeds(_frames(release_script(design, self.resolution), folder), design.slope_length_m)


def _frames(script: str, folder: Path) -> list[Array]:
    """Run a script, and return the frames that it dumps, each with a row for each grain."""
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


def finished(table: Path, resolution: Resolution) -> dict[Design, Speeds]:
    """Read the table's runs at this resolution, ignoring any at other resolutions."""
    if not table.exists() or not table.stat().st_size:
        return {}
    try:
        with table.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = filter(None, csv.reader(file))
        if tuple(header) != HEADER or any(len(row) != len(HEADER) for row in rows):
            raise ValueError(f"each row needs the columns {', '.join(HEADER)}")
        runs = [tuple(map(float, row[:-1])) for row in rows]
    except (ValueError, csv.Error) as error:
        raise InvalidInputError(
            f"{table} is not a table of these simulations ({error}). Mend it, or name a new file."
        ) from error
    return {
        Design(*run[:_SPEEDS]): Speeds(*run[_SPEEDS:_RESOLUTION])
        for run in runs
        if run[_RESOLUTION:] == astuple(resolution)
    }


def simulate(
    designs: Sequence[Design], resolution: Resolution, table: Path, work: Path
) -> Iterator[tuple[Design, Speeds]]:
    """Run each design in a folder of its own under `work`. Its row is saved before it is yielded."""
    if not designs:
        return
    pack = Pack.poured(resolution, work / "pour")
    earlier = table.read_bytes() if table.exists() else b""
    with table.open("a", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if not earlier.endswith(b"\n"):
            # A new table needs its header, and one that an editor saved may need its last line ended.
            writer.writerow(() if earlier else HEADER)
        for design in designs:
            speeds = pack.release(design, work / design.label)
            numbers = (*design, *speeds, *astuple(resolution))
            writer.writerow([*(f"{number:.12g}" for number in numbers), Evidence.SIMULATED])
            yield design, speeds
