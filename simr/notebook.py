"""What the notebooks share: a check on their parameters, and numbers for the prose."""

import ast

from IPython.core.getipython import get_ipython

from simr.errors import require


def _assigned(cell: str) -> set[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def check_parameters() -> None:
    """Stop if papermill has injected a parameter that the notebook lacks; it only warns."""
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for defaults, injected in zip(cells, cells[1:], strict=False):
        if injected.startswith("# Parameters\n"):
            known = _assigned(defaults)
            unknown = ", ".join(sorted(_assigned(injected) - known))
            require(not unknown, f"unknown parameter {unknown}; choose from {', '.join(sorted(known))}")
