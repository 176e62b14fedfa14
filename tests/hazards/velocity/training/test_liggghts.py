import csv
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import qmc
from typer.testing import CliRunner

from runout.cli import app
from runout.hazards.velocity.chute import FRONT_VELOCITY_CHUTE
from runout.hazards.velocity.training import liggghts, rig
from runout.hazards.velocity.training.liggghts import ENGINE, EngineError, Pack
from runout.hazards.velocity.training.rig import RESOLUTIONS, Design, Resolution, Speeds, speeds
from tests.support.requirements import missing

STANDARD, PAPER = RESOLUTIONS["standard"], RESOLUTIONS["paper"]
# A row of grains on the bed, which never touch each other.
ROW = Pack(np.array([[0.2, y, 0.02, 0.02] for y in np.linspace(0.1, 0.9, 10)]), STANDARD)


@pytest.fixture
def engine():
    if not shutil.which(ENGINE):
        missing(ENGINE)


def simulate(table, *options):
    result = CliRunner().invoke(app, ["simulate", "chute", str(table), *map(str, options)])
    return result.exit_code, result.output


@pytest.mark.parametrize(
    ("rolling", "static", "acceleration"),
    [
        pytest.param(0.4, 0.15, math.sin(math.pi / 6) - 0.15 * math.cos(math.pi / 6), id="slides"),
        pytest.param(0.1, 0.45, 5 / 7 * (math.sin(math.pi / 6) - 0.1 * math.cos(math.pi / 6)), id="rolls"),
    ],
)
def test_a_lone_grain_reaches_the_foot_as_mechanics_says(engine, tmp_path, rolling, static, acceleration):
    measured = ROW.release(Design(30, 2.2, 0.05, 0.4, rolling, static), tmp_path)
    assert measured.foot_velocity_m_s == pytest.approx(math.sqrt(2 * 9.81 * acceleration * 2), rel=0.01)
    assert measured.front_velocity_m_s == measured.foot_velocity_m_s


def test_a_grain_that_friction_holds_never_reaches_the_foot(engine, tmp_path):
    measured = ROW.release(Design(8, 2.2, 0.05, 0.4, 0.4, 0.4), tmp_path)
    assert measured.foot_velocity_m_s == 0
    assert measured.front_velocity_m_s < 0.02


def test_a_run_that_the_engine_refuses_is_reported_in_its_words(engine, tmp_path):
    with pytest.raises(EngineError, match="coefficientRestitution"):
        ROW.release(Design(30, 2.2, 0.05, 1.5, 0.1, 0.3), tmp_path)


def test_the_command_pours_the_papers_grading_and_repeats_a_bundled_run(engine, tmp_path):
    table, coarse = tmp_path / "runs.csv", RESOLUTIONS["coarse"]
    code, output = simulate(
        table, "--design", "checks", "--runs", 1, "--resolution", "coarse", "--keep", tmp_path / "kept"
    )
    assert code == 0, output
    assert "Against the paper's printed velocities" in output
    [(design, measured)] = liggghts.finished(table, coarse).items()
    assert measured == pytest.approx(liggghts.finished(rig.REPEATED_RUNS, coarse)[design], rel=0.02)
    assert (tmp_path / "kept" / design.label / "in.chute").exists()

    _, _, height, radius = np.loadtxt(tmp_path / "kept/pour/frames.dump", skiprows=9).T
    solid = 4 / 3 * np.pi * radius**3
    assert height.max() > rig.HIGHEST.source_height_m
    assert 0.52 < solid[height < 0.3].sum() / (0.4 * 0.3) < 0.64
    shares = [solid[radius == size].sum() / solid.sum() for size in (0.015, 0.02, 0.025, 0.03)]
    assert shares == pytest.approx([0.3, 0.2, 0.4, 0.1], abs=0.01)


def test_a_campaign_goes_on_where_it_stopped(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(Pack, "poured", lambda resolution, folder: ROW)
    table = tmp_path / "runs.csv"
    simulate(table, "--runs", 2)
    begun = table.read_text()
    table.write_text(begun.rstrip())

    assert "1 of 3 runs are left" in simulate(table, "--runs", 3)[1]
    assert table.read_text().startswith(begun)
    assert list(liggghts.finished(table, STANDARD)) == rig.space_filling(3)
    assert {row["evidence"] for row in csv.DictReader(table.read_text().splitlines())} == {"simulated"}
    assert "1 of 1 runs are left" in simulate(table, "--runs", 1, "--seed", 1)[1]


def test_a_missing_engine_is_named_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    code, output = simulate(tmp_path / "runs.csv")
    assert code == 1
    assert "apt-get install liggghts" in output
    assert not (tmp_path / "runs.csv").exists()


@pytest.mark.parametrize(
    "content", [b"site,area\n1,2\n", b"\xff\xfe", f"{','.join(liggghts.HEADER)}\n8,1.".encode()]
)
def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path, content):
    (table := tmp_path / "survey.csv").write_bytes(content)
    code, output = simulate(table)
    assert code == 1
    assert "is not a table of these simulations" in output
    assert table.read_bytes() == content


def test_the_front_is_the_leading_tenth_of_the_mass():
    def frame(lead, speed):
        return np.array([[0, 0, 90], [lead + 1, 2 * speed, 5], [lead - 1, 0, 5]])

    assert speeds([frame(1.5, 1), frame(2.5, 3), frame(3.5, 9)], 2) == (2, 2)
    assert speeds([frame(1.2, 0), frame(1.5, 1), frame(1.6, 0.1)], 2) == (1, 0)


def test_coarsening_keeps_the_mass_of_the_finest_grains():
    assert Resolution(30, 1e8, 0.2).mass_shares == pytest.approx(
        {0.015: 0.3, 0.02: 0.2, 0.025: 0.4, 0.03: 0.1}
    )


@pytest.mark.parametrize("count", [32, 75, 160])
def test_any_start_of_the_design_fills_the_box_with_independent_inputs(count):
    runs = np.array(rig.space_filling(count))
    assert Design._fields == tuple(field.name for field in FRONT_VELOCITY_CHUTE.inputs)
    assert rig.space_filling(count) == rig.space_filling(200)[:count]
    assert (tuple(runs.min(axis=0)), tuple(runs.max(axis=0))) == (rig.LOWEST, rig.HIGHEST)
    assert np.abs(np.corrcoef(runs.T) - np.eye(6)).max() < 0.25
    unit = qmc.scale(runs, rig.LOWEST, rig.HIGHEST, reverse=True)
    assert np.abs(np.median(unit, axis=0) - 0.5).max() < 0.05


def test_coarsening_and_softening_moved_the_checked_runs_by_under_5_percent():
    ours, finest = (liggghts.finished(rig.REPEATED_RUNS, grains) for grains in (STANDARD, PAPER))
    for design in rig.CHECKS:
        assert ours[design].front_velocity_m_s == pytest.approx(finest[design].front_velocity_m_s, rel=0.05)


def test_the_bundled_table_is_the_commands_own_design():
    runs = liggghts.finished(rig.BOX_TABLE, STANDARD)
    assert len(runs) >= 150
    assert list(runs) == rig.space_filling(len(runs))


def test_the_manual_gives_the_gap_to_the_printed_runs_for_both_speeds():
    ours, printed = liggghts.finished(rig.REPEATED_RUNS, STANDARD), rig.printed()
    gaps = np.array([np.subtract(ours[design], velocity) for design, velocity in printed.items()])
    errors = np.sqrt(np.mean(gaps**2, axis=0))
    page = (Path(__file__).parents[4] / "app/runout/hazards/velocity/README.md").read_text()
    for column, error, bias in zip(Speeds._fields, errors, gaps.mean(axis=0), strict=True):
        assert re.search(rf"`{column}`.* \| {error:.2f} \| {bias:.2f} \|", page), (error, bias)
    assert errors[0] <= 0.35
