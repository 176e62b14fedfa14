"""Runs every timing in turn. The two that compare estimators need peers of their own: see README.md."""

import subprocess
import sys

for name in ("serving", "interfaces", "tables", "uncertainty", "rockfall", "replicas", "sites", "history"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
