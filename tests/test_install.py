import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

CLONE = Path(__file__).parent.parent


def test_the_wheel_works_outside_the_checkout_without_the_books_tools(tmp_path, vorticity):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(CLONE / "simr", source / "simr")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CLONE / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    for name in ("papermill", "IPython", "myst_nb", "nbformat"):
        (site / f"{name}.py").write_text("raise ImportError")
    np.save(tmp_path / "truth.npy", vorticity[:4])
    np.save(tmp_path / "readings.npy", vorticity[:4, ::16, ::16])

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, text=True
        )

    assert python("-c", "import simr; print(simr.__file__)").startswith(str(site))
    assert (site / "simr/assets/test/re40.safetensors").exists()
    python("-m", "simr", "reconstruct", "readings.npy", "-o", "fine.npy", "--model", "re40-simr-no")
    assert (
        json.loads(python("-m", "simr", "score", "fine.npy", "truth.npy", "--json"))["rel_l2"][
            "mean"
        ]
        < 0.35
    )
