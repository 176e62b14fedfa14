import numpy as np

from runout.core.learned.applicability import NO_HEAD, Routing
from runout.core.target import feature_matrix


def test_each_row_goes_to_the_first_head_whose_choices_and_features_it_has(catalog):
    task = catalog.task("debris-flow-volume")
    manifest = catalog.model(task, "surveys").manifest
    cases = {
        ("post_earthquake", 1e6, 2.5): 0,
        ("post_earthquake", None, 2.5): 1,
        ("rainfall", 1e6, 2.5): 2,
        ("rainfall", None, 2.5): 2,
        ("rainfall", 1e6, None): NO_HEAD,
        (None, 1e6, 2.5): NO_HEAD,
    }
    names = ("setting", "landslide_deposit_m3", "basin_area_km2")
    columns = task.columns_of(*(task.example | dict(zip(names, case, strict=True)) for case in cases))
    routing = Routing(task, manifest)
    situations = routing.situations(columns, np.isnan(feature_matrix(columns, manifest.inputs).T))
    assert routing.heads[0, situations].tolist() == list(cases.values())
