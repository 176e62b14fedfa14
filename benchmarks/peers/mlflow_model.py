"""Saves the graph in MLflow's ONNX flavour: mlflow_model.py GRAPH FOLDER."""

import sys

import mlflow.onnx
import onnx

mlflow.onnx.save_model(
    onnx.load(sys.argv[1]),
    sys.argv[2],
    pip_requirements=[],
    onnx_execution_providers=["CPUExecutionProvider"],
    onnx_session_options={"intra_op_num_threads": 1, "inter_op_num_threads": 1},
    save_as_external_data=False,
)
