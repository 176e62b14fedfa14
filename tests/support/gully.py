"""A request that any test of the service itself can send."""

PREDICT = "/v1/predict/debris-flow-volume"
BATCH = "/v1/batch/debris-flow-volume?setting=post_earthquake"
GULLY = {
    "setting": "post_earthquake",
    "basin_area_km2": 2.5,
    "basin_relief_km": 1.6,
    "channel_length_km": 2.06,
}
CSV = {"Content-Type": "text/csv"}


def survey(rows):
    """A clean CSV of that many gullies."""
    lines = (f"{1 + row % 200 / 10},1.{row % 9},{2 + row % 7}\n" for row in range(rows))
    return ("basin_area_km2,basin_relief_km,channel_length_km\n" + "".join(lines)).encode()
