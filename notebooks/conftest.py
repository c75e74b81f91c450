"""How nbval runs the notebooks."""

import os
import sys
from pathlib import Path

# The notebooks that compute for an hour run on the smoke profile, in a folder of their own.
COMPUTING = ("simulate", "train", "evaluate", "assimilate")
SMOKE = """
import os, tempfile
scratch = tempfile.TemporaryDirectory()
os.chdir(scratch.name)
profile = os.environ["SIMR_PROFILE"] = "smoke"
"""


def pytest_addoption(parser):
    parser.addoption("--write-references", action="store_true", help="store what notebooks show")


def pytest_configure(config):
    writing = config.getoption("--write-references", default=False)
    os.environ["SIMR_REFERENCES"] = "write" if writing else "check"
    # The tutorials call `simr`, also when the environment has not been activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in COMPUTING and "parameters" in item.cell.metadata.get("tags", []):
            item.cell.source += SMOKE
