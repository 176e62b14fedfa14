"""Offline training: validation, calibration, export and model cards. The server never imports it."""
