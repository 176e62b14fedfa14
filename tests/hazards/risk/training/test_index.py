from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from runout.cli import app
from runout.core.scoring import score
from runout.hazards.risk.grade import GRADE_TASK
from runout.hazards.risk.index import BUNDLED_INDEX
from runout.hazards.risk.training.index import index_model, read_index, simulate_gullies

TEMPLATE = Path(__file__).parents[4] / "examples" / "risk-index.toml"


@pytest.fixture
def make_index(tmp_path):
    def run(text, name="ours"):
        (tmp_path / "ours.toml").write_text(text, encoding="utf-8")
        arguments = ["index", str(tmp_path / "ours.toml"), "--name", name]
        return CliRunner().invoke(app, arguments, env={"RUNOUT_MODELS_DIR": str(tmp_path / "models")})

    return run


def test_the_template_makes_a_model_that_answers_as_the_bundled_index(tmp_path, catalog):
    assert read_index(TEMPLATE) == BUNDLED_INDEX
    copy = index_model(read_index(TEMPLATE), "copy", TEMPLATE.name).write(tmp_path / "copy")
    gullies = simulate_gullies(3000, seed=2)
    ours, bundled = (score(GRADE_TASK, model, gullies) for model in (copy, catalog.model(GRADE_TASK)))
    np.testing.assert_allclose(ours.matrix, bundled.matrix, atol=1e-11)


def test_an_agencys_own_table_is_served_under_its_name(make_index, make_client, tmp_path):
    result = make_index(
        "\ufeffgrade_limits = [0.1, 0.3, 0.5, 0.7]\nlargest_basin_km2 = 2\n"
        "[indicators.population_per_km2]\nweight = 66\nlimits = [10, 20, 30, 40, 60]\n"
    )
    assert result.exit_code == 0, result.output
    client = make_client(models_dir=tmp_path / "models")
    answer = client.post("/v1/predict/risk-grade?model=ours", json=GRADE_TASK.example).json()
    others = 16 * 3 + 16 * 2 + 8 * 2 + 6 * 3 + 5 * 5 + 7 * 2 + 1 * 2 + 4 * 4 + 3 * 3
    outputs = answer["outputs"]
    assert outputs["risk_score"] == pytest.approx((others + 66 * 5) / (5 * 132))
    assert (outputs["risk_grade"], outputs["leading_factor"]) == ("extreme", "population_per_km2")
    assert (answer["evidence"], answer["in_range"]) == ("expert_index", False)
    folder = tmp_path / "models" / "risk-grade" / "ours"
    assert {file.name for file in folder.iterdir()} == {"model.onnx", "manifest.json", "card.md"}
    assert "weight 66; limits 10, 20, 30, 40, 60" in (folder / "card.md").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("weights: 3", "not a TOML file"),
        ("indicators.rain.weight = 3", "check rain"),
        ("indicators.max_daily_rain_mm.wieght = 3", "max_daily_rain_mm.wieght"),
        ("indicators.max_daily_rain_mm.weight = -3", "greater than or equal to 0"),
        ("indicators.max_daily_rain_mm.weight = nan", "finite"),
        ("indicators.max_daily_rain_mm.limits = [1, 2, 3]", "at least 5"),
        ("indicators.max_daily_rain_mm.limits = [1, 2, 2, 4, 5]", "above the one before"),
        ("indicators.sediment_supply_ratio.limits = [10, 20, 30, 40, 60]", "can never be reached"),
        ("grade_limits = [20, 40, 60, 80]", "less than 1"),
        (
            "\n".join(f"indicators.{name}.weight = 0" for name in BUNDLED_INDEX.indicators),
            "at least one weight",
        ),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(text, cause, make_index, tmp_path):
    result = make_index(text)
    assert result.exit_code == 1
    assert cause in result.output
    assert not (tmp_path / "models" / "risk-grade" / "ours").exists()


@pytest.mark.parametrize("name", ["index", "dbn", "Our Index"])
def test_a_name_that_would_stop_the_service_from_starting_is_refused(name, make_index):
    result = make_index("", name)
    assert result.exit_code == 1
    assert f'"{name}"' in result.output
