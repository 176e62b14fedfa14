import numpy as np
import pytest

from runout.core.errors import ModelError
from runout.learn.methods.line import Line
from runout.learn.onnx import Part, export

X = np.random.default_rng(0).uniform(1, 2, (30, 2))
FAULTS = {
    "by a thousandth": lambda graph, features: graph.op("Add", features, 1e-3),
    "only beyond the data": lambda graph, features: graph.clip(features, X.min(axis=0), X.max(axis=0)),
    "by giving NaN": lambda graph, features: graph.op("Mul", features, np.nan),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_an_export_that_differs_from_its_estimator_is_refused(fault):
    class Faulty(Line):
        def to_graph(self, graph, features):
            return super().to_graph(graph, fault(graph, features))

    sound, faulty = (Part(line.fit(X, X.sum(axis=1)), [0, 1], X) for line in (Line(), Faulty()))

    assert export([sound, sound])
    with pytest.raises(ModelError, match="export of Faulty was refused"):
        export([sound, faulty])
