"""What the tutorials need in order to run commands as a reader would."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import PIPE, STDOUT, CalledProcessError, run
from tempfile import TemporaryDirectory
from typing import Any

from IPython.core.getipython import get_ipython


def begin() -> TemporaryDirectory:
    """Work in an empty folder, and let a `!command` that fails stop the notebook.

    Returns:
        The folder, which lasts as long as this object.
    """
    shell: Any = get_ipython()

    def system(command: str) -> None:
        # IPython's own would give the command a terminal, whose progress bars stay on the page.
        done = run(command, shell=True, stdout=PIPE, stderr=STDOUT, text=True)
        print(done.stdout, end="")
        done.check_returncode()

    shell.system, folder = system, TemporaryDirectory(ignore_cleanup_errors=True)
    os.chdir(folder.name)
    return folder


@contextmanager
def refused() -> Iterator[None]:
    """Assert that the block's command ends with simr's exit status for bad input."""
    try:
        yield
    except CalledProcessError as error:
        assert error.returncode == 1, error
    else:
        raise AssertionError("the command should have been refused")
