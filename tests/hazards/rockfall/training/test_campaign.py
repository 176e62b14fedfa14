import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from examples.simulate_launches import write_campaign
from runout.cli import app
from runout.core.errors import InvalidInputError
from runout.core.learned.model import LearnedModel
from runout.hazards.rockfall.tasks import ROCKFALL
from runout.hazards.rockfall.training.campaign import adapt, read_campaign
from runout.learn.comparison import TrainingPlan
from runout.learn.train import Campaign
from runout.seismic.segments import File
from runout.service.waveforms import Submission, WaveformAnalysis
from runout.tables.options import ReadOptions
from tests.support.seismic import real

EXAMPLE = Path(__file__).parents[4] / "examples" / "rockfall-simulated"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site with geophones of 100 Hz, trained as a user would."""
    folder = tmp_path_factory.mktemp("site")
    write_campaign(folder / "records", blocks=13, rate_hz=100)
    arguments = ["train", "rockfall", str(folder / "records"), "--name", "gully", "--method", "broad-kernel"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("runout.hazards.rockfall.training.estimators.SIZES", (10, 100))
        result = CliRunner().invoke(app, arguments, env={"RUNOUT_MODELS_DIR": str(folder)})
    assert result.exit_code == 0, result.output
    return LearnedModel.load(ROCKFALL, folder / "rockfall" / "gully")


def read(folder):
    return read_campaign(Campaign(folder=folder, options=ReadOptions()), TrainingPlan(name="x", source=""))


def edited(tmp_path, edit):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    edit(pl.read_csv(EXAMPLE / "launches.csv")).write_csv(tmp_path / "launches.csv")
    return tmp_path


def test_a_site_model_is_validated_by_block_beside_a_constant_guess(site):
    assert (site.evidence, site.manifest.facts["sampling_rate_hz"]) == ("simulated", 100)
    for head in site.manifest.heads:
        scores, curve = (
            comparison.scores
            for comparison in head.validation.comparisons[:1] + head.validation.comparisons[-1:]
        )
        assert head.validation.groups == 13
        assert scores["this model"]["median_percent"] < 0.7 * scores["constant guess"]["median_percent"]
        assert curve["100 impacts"]["paper-forest"] < curve["10 impacts"]["paper-forest"]
    assert "Learning curve" in (site.folder / "report.html").read_text()


def test_a_faster_record_is_resampled_for_a_slower_model(site):
    files = [File.of(EXAMPLE / "simulated-block-2.mseed")]
    analysis = WaveformAnalysis(ROCKFALL, site, Submission(files=files, given={"sensitivity": 2e7}))
    _, rows = analysis.table(0.9, "csv")
    assert rows["sampling_rate_hz"].unique().to_list() == [100]
    assert rows["mass_kg"].median() == pytest.approx(393, rel=0.4)


@pytest.mark.parametrize("sensitivity", [1e5, 1e6, 1e7, 1e8, 1e9])
def test_the_luhu_earthquake_gets_no_mass_whatever_the_gain(site, shared, sensitivity):
    submission = Submission(files=real(shared, "luhu_sac/*"), given={"sensitivity": sensitivity})
    _, rows = WaveformAnalysis(ROCKFALL, site, submission).table(0.9, "csv")
    quake = rows.filter(pl.col("start_s") > 70)
    assert quake["start_s"].min() == pytest.approx(71, abs=0.5)
    assert (quake["mass_kg"].count(), quake["in_range"].any()) == (0, False)


def test_the_example_campaign_is_lined_up_and_says_that_it_is_simulated():
    dataset, plan = read(EXAMPLE)
    plan = adapt(dataset, plan)
    assert len(dataset) >= 0.9 * pl.read_csv(EXAMPLE / "launches.csv").height
    assert (plan.evidence, plan.facts["channels"]) == ("simulated", 14)
    assert "adding -3.4" in plan.notes[0]
    assert "paper-forest" in plan.own_methods


def test_a_grouping_that_a_campaign_would_ignore_is_refused():
    result = CliRunner().invoke(app, ["train", "rockfall", str(EXAMPLE), "--name", "x", "--group", "day"])
    assert result.exit_code == 1
    assert "grouped by block" in result.stderr


def test_times_may_be_seconds_into_a_named_file_and_speeds_may_be_unknown(tmp_path):
    time = pl.col("time").str.slice(17, 6).alias("Time (s)")
    file = pl.format("simulated-block-{}.mseed", "block").alias("file")
    dataset, plan = read(edited(tmp_path, lambda table: table.select("block", time, file, "mass_kg")))
    np.testing.assert_allclose(
        dataset.columns["duration_mean_s"], read(EXAMPLE)[0].columns["duration_mean_s"], atol=0.011
    )
    assert np.isnan(dataset.measured["velocity_m_s"]).all()
    assert plan.evidence == "measured"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda table: table.drop("mass_kg"), "launches.csv: mass_kg"),
        (lambda table: table.with_columns(pl.col("time").str.slice(11)), 'Row 2, column "time": "10:00:05'),
        (lambda table: table.with_columns(pl.col("time").str.replace("T10", "T12")), "read as UTC"),
        (lambda table: table.with_columns(file=pl.lit("lost.mseed")), '"lost.mseed"'),
    ],
)
def test_a_faulty_launch_table_is_refused_with_its_cause(tmp_path, edit, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(edited(tmp_path, edit))
