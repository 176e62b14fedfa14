"""Estimators that scikit-learn lacks. Each knows how to write itself as ONNX."""
