"""Atomic, versioned files with provenance.

Data sets, weights, checkpoints and bundles are all safetensors files. The header's `simr` entry
is a JSON object with the file's `kind`, its format `version`, and whatever describes the arrays.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

import simr
from simr.errors import SimrError, require

#: Each version only adds settings, which take their defaults where a file lacks them. Version 2
#: adds the sensors' rule, and version 3 their positions and the domain's start.
FORMAT_VERSION = 3
ASSETS = Path(__file__).parents[1] / "assets"
#: What simr puts in the figures and archives that it writes, to know them again.
SIGNATURE = "written by simr"


def check_writable(path: Path) -> None:
    """Refuse a file's path if it is a folder, or if nothing can be made there."""
    require(not path.is_dir(), f"{path} is a folder; give a file name")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise SimrError(
            f"cannot write {path} in {nearest} ({error.strerror}); choose another place"
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it only if the block succeeds.

    The scratch folder is named after its machine and process, so that the next write to the same
    place can remove those that killed processes left.
    """
    require(not path.is_dir(), f"{path} is a folder; give a file name")
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".simr-{digest(platform.node())}-"
    for left in path.parent.glob(f"{prefix}[0-9]*-*"):
        if not psutil.pid_exists(int(left.name.split("-")[2])):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def stamp(kind: str, info: Mapping[str, Any]) -> dict[str, Any]:
    """Add the kind and the format version to a description."""
    return {**info, "kind": kind, "version": FORMAT_VERSION}


def check_stamp(info: Mapping[str, Any], kind: str, path: Path) -> None:
    """Refuse a file of another kind, or from a later release."""
    require(info.get("kind") == kind, f"{path} is not a simr {kind}")
    require(
        info["version"] <= FORMAT_VERSION,
        f"{path} has format version {info['version']}, which is newer than this simr; upgrade it",
    )


def save(path: Path, kind: str, arrays: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
    """Write arrays and their description."""
    plain = {name: array.detach().cpu().contiguous() for name, array in arrays.items()}
    # safetensors refuses arrays that share memory, so only those are copied.
    users = Counter(array.untyped_storage().data_ptr() for array in plain.values())
    plain = {
        name: array.clone() if users[array.untyped_storage().data_ptr()] > 1 else array
        for name, array in plain.items()
    }
    with atomic(path) as scratch:
        scratch.touch()
        usual = scratch.stat().st_mode
        save_file(plain, scratch, {"simr": json.dumps(stamp(kind, info))})
        scratch.chmod(usual)  # safetensors makes its files private.


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    require(path.is_file(), f"{path} does not exist")
    try:
        with safe_open(path, "pt") as file:
            info = json.loads((file.metadata() or {}).get("simr", "{}"))
            check_stamp(info, kind, path)
            yield file, info
    except SafetensorError as error:
        raise SimrError(f"{path} is truncated or corrupt: {error}") from error


def describe(path: Path, kind: str) -> dict[str, Any]:
    """Read a file's description without its arrays."""
    with _opened(path, kind) as (_, info):
        return info


def load(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read a file's arrays and description."""
    with _opened(path, kind) as (file, info):
        return {name: file.get_tensor(name) for name in file.keys()}, info  # noqa: SIM118


def section(arrays: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """The arrays called `name/...`, without that prefix."""
    prefix = f"{name}/"
    return {
        key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)
    }


def digest(settings: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None


def provenance(device: torch.device) -> dict[str, Any]:
    """The software and hardware that are making a result."""
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        hardware = str(torch.cpu.get_capabilities().get("cpu_name", platform.machine()))
    return {
        "simr": simr.__version__,
        "commit": _commit(),
        "torch": str(torch.__version__),
        "device": device.type,
        "hardware": hardware,
        "threads": torch.get_num_threads(),
    }
