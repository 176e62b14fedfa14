"""Offline training: validation, calibration, export and cards. Never imported to serve."""
