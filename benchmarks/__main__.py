"""Runs every timing in turn. The two that compare estimators need peers of their own: see README.md."""

import subprocess
import sys

PARTS = (
    "serving",
    "interfaces",
    "tables",
    "uncertainty",
    "rockfall",
    "replicas",
    "sites",
    "history",
    "forecast",
)
for name in PARTS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
