"""Estimators that scikit-learn lacks. Each adds itself to an ONNX graph through its `to_graph` method."""
