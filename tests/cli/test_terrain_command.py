import subprocess
import sys

import pyogrio
import pytest
from typer.testing import CliRunner

from runout.cli import app
from tests.support.terrain import EXAMPLE

VOLUME = ["terrain", "debris-flow-volume", str(EXAMPLE / "dem.tif"), "--set", "setting=rainfall"]


def test_the_command_gives_the_servers_answer_and_shows_its_stages(client):
    result = CliRunner().invoke(app, [*VOLUME, "--set", "setting=post_earthquake", "--min-area-km2", "0.1"])
    route = "/v1/terrain/debris-flow-volume?setting=rainfall&setting=post_earthquake&min_area_km2=0.1"
    # The terrain's edge cuts the basins of its lowest channels.
    assert result.exit_code == 3
    assert result.stdout == client.post(route, content=(EXAMPLE / "dem.tif").read_bytes()).text
    assert "Routing water" in result.stderr


def test_the_outputs_extension_chooses_a_geopackage(tmp_path):
    options = ["--outlets", str(EXAMPLE / "outlets.geojson"), "-o", str(path := tmp_path / "map.gpkg")]
    assert CliRunner().invoke(app, [*VOLUME, *options]).exit_code == 0
    assert pyogrio.list_layers(path)[0].tolist() == ["outlines", "Polygon"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*VOLUME, "--snap-m", "5000"], "--snap-m"),
        ([*VOLUME, "--dnbr-breaks", "500,250"], "three rising numbers"),
        ([*VOLUME, "--dnbr", "absent.tif"], "absent.tif: No such file"),
        ([*VOLUME, "--set", "rain=3"], "No such input"),
        (["terrain", "wave-height", "dem.tif"], "wave-height cannot be asked with terrain"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_map(tmp_path, arguments, cause):
    (path := tmp_path / "map.gpkg").write_text("earlier")
    result = CliRunner().invoke(app, [*arguments, "-o", str(path)])
    assert (result.exit_code, path.read_text()) == (1, "earlier")
    assert cause in result.stderr


def test_a_shapefile_is_not_overwritten_with_csv(tmp_path):
    (path := tmp_path / "basins.shp").write_text("earlier")
    result = CliRunner().invoke(app, [*VOLUME, "-o", str(path)])
    assert (result.exit_code, path.read_text()) == (1, "earlier")
    assert "name a .gpkg" in result.stderr


def test_without_the_extra_the_application_starts_and_the_command_says_what_to_install():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'pyogrio', 'rasterio', 'shapely']));"
        "from runout.api.app import create_app; create_app(); from runout.cli import app; app()"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, *VOLUME], capture_output=True, text=True, check=False
    )
    assert run.returncode == 1
    assert "runout[terrain]" in run.stderr
