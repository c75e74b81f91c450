"""A notebook's parameters, whether papermill injected them or a reader typed them."""

import ast
import json
import os
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython

from simr.experiments.workspace import Workspace


def _assigned(cell: str) -> set[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _given() -> dict[str, Any]:
    """The values in the latest cell of parameters, and in the cell that papermill put after it."""
    shell, names = get_ipython(), set[str]()
    for cell in reversed(shell.user_ns["In"][:-1] if shell else []):
        injected = cell.startswith("# Parameters\n")
        if injected or "profile" in _assigned(cell):
            names |= _assigned(cell)
            if not injected:
                break
    return {name: shell.user_ns[name] for name in names} if shell else {}


def workspace(*own: str, usual: str = "laptop") -> Workspace:
    """The workspace that the running notebook's parameters describe.

    Every parameter but `profile`, `root`, `device` and the notebook's `own` is a change to the
    presets, as are the items of `changes`. papermill only warns of an unknown one; this stops.
    If no profile is named, it is `usual`, or `laptop` where changes call for new training.
    """
    given = {
        name: value for name, value in _given().items() if value is not None and name not in own
    }
    profile = given.pop("profile", os.environ.get("SIMR_PROFILE"))
    root, device = given.pop("root", "runs"), given.pop("device", "cpu")
    changes = given.pop("changes", {}) | given
    for name, value in changes.items():
        with suppress(TypeError, ValueError):  # papermill passes [16, 32] and false as text.
            changes[name] = json.loads(value)
    return Workspace(profile or ("laptop" if changes else usual), root, device, changes)
