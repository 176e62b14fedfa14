"""Gives the peers the fastest ways that Runout knows to run its graphs: one thread, and rows in slices."""

import numpy as np
import onnxruntime

ROWS = 2048


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def run(features):
        if len(features) > ROWS:
            return np.concatenate(
                [run(features[start : start + ROWS]) for start in range(0, len(features), ROWS)]
            )
        return session.run(None, {"features": features})[0]

    return run
