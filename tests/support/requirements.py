import os

import pytest


def missing(program):
    """Skip a test that needs a program which is not installed. In CI that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
