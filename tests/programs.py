"""Programs that some tests need, and that a machine may lack."""

import os
import shutil

import pytest


def need_program(*names):
    """The path of the first of these that is installed. Without any the test is skipped, or in CI fails."""
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")
