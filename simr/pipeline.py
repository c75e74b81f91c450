"""Runs the notebooks through papermill, in order, and skips what is up to date."""

import ast
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simr import storage
from simr.errors import SimrError, require
from simr.experiments import fitting
from simr.experiments.workspace import Workspace, digest


def execute(notebook: Path, output: Path, parameters: Mapping[str, Any]) -> None:
    """Run one notebook in this interpreter's environment. `output` appears only on success."""
    import papermill

    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with storage.atomic(output) as scratch:
        papermill.execute_notebook(notebook, scratch, dict(parameters), progress_bar=False, stdout_file=sys.stdout)
