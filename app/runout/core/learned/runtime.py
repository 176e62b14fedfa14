"""Runs an ONNX graph on a matrix."""

import os

import numpy as np

from runout.core.fields import Array
from runout.core.learned.manifest import GRAPH_INPUT, GRAPH_OUTPUT

# onnxruntime reads this once, as it is imported, and otherwise sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# Keeps a kernel model's rows-by-centres matrix inside the processor's cache.
_ROWS_PER_RUN = 2048


class Runtime:
    """A loaded graph. It may be called from several threads."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # The default pool is sized from the host, not the container; workers give the parallelism.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, features: Array) -> Array:
        if len(features) > _ROWS_PER_RUN:
            starts = range(0, len(features), _ROWS_PER_RUN)
            return np.concatenate([self(features[start : start + _ROWS_PER_RUN]) for start in starts])
        estimates: Array = self._session.run([GRAPH_OUTPUT], {GRAPH_INPUT: np.ascontiguousarray(features)})[0]
        return estimates
