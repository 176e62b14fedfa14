"""Gives the peers the fastest ways that Runout knows to run its graphs: one thread, 512 rows at a time."""

import numpy as np
import onnxruntime


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def run(features):
        if len(features) > 512:
            return np.concatenate(
                [run(features[start : start + 512]) for start in range(0, len(features), 512)]
            )
        return session.run(None, {"features": features})[0]

    return run
