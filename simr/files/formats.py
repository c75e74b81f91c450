"""Each container format as named variables. The extension picks the format."""

import glob
import math
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from simr.errors import SimrError, require
from simr.files.text import read_text
from simr.files.variable import Index, Variable

Variables = dict[str, Variable]
#: The most bytes that a format may hold if it cannot be read or written in pieces.
WHOLE_FILE_LIMIT = 2 * 2**30
TEXT_LIMIT = 2**28


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn the many exceptions with which libraries reject a damaged file into one."""
    try:
        yield
    except SimrError:
        raise
    except Exception as error:
        reason = (str(error) or type(error).__name__).splitlines()[0]
        raise SimrError(
            f"cannot read {path}; it is truncated, corrupt or of another format ({reason})"
        ) from error


def _check_size(path: Path, size: int, limit: int = WHOLE_FILE_LIMIT) -> None:
    require(
        size <= limit,
        f"{path} holds {size / 2**30:.2f} GiB, and this format is read whole, up to "
        f"{limit / 2**30:g} GiB; save it as .npy, NetCDF or HDF5, which stream",
    )


def _npy(path: Path) -> Variables:
    # A new map for each read keeps the pages that were read out of this process's memory.
    array = np.lib.format.open_memmap(path, "r")
    return {
        "array": replace(
            Variable.of(array), read=lambda i: np.array(np.lib.format.open_memmap(path, "r")[i])
        )
    }


def _npz(path: Path) -> Variables:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path) as arrays:
        return {name: Variable.of(arrays[name]) for name in arrays}


def _netcdf(path: Path) -> Variables:
    import xarray

    data = xarray.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False)
    return {
        str(name): Variable.of(v, tuple(map(str, v.dims)), data.attrs | v.attrs)
        for name, v in data.variables.items()
    }


def _hdf5(path: Path) -> Variables:
    import h5py

    found: Variables = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            labels = tuple(
                d.label or (d[0].name.split("/")[-1] if len(d) else "") for d in item.dims
            )
            found[name] = Variable.of(item, labels if all(labels) else None, {"hdf5": True})

    h5py.File(path, "r").visititems(visit)
    return found


def _transposed(variable: Variable, index: Index) -> np.ndarray:
    return variable.read(index[::-1]).T


def _matlab(path: Path) -> Variables:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):  # Version 7.3 stores every array transposed.
        return {
            name: Variable(v.shape[::-1], v.dtype, partial(_transposed, v))
            for name, v in _hdf5(path).items()
            if not name.startswith("#")
        }
    _check_size(path, sum(4 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    arrays = {k: v for k, v in scipy.io.loadmat(path).items() if isinstance(v, np.ndarray)}
    axes = tuple(arrays.pop("simr_axes").item().split(",")) if "simr_axes" in arrays else ()
    return {
        name: Variable.of(
            a,
            axes if a.ndim == len(axes) and name not in (*axes, "x", "y") else None,
            {"simr": 1} if axes else {},
        )
        for name, a in arrays.items()
    }


def _torch(path: Path) -> Variables:
    _check_size(path, path.stat().st_size)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise SimrError(
            f"{path} is corrupt or holds more than tensors, which are all that is read"
        ) from error
    items = (
        enumerate(saved)
        if isinstance(saved, list | tuple)
        else (saved if isinstance(saved, dict) else {"array": saved}).items()
    )
    tensors = {str(name): t.detach() for name, t in items if isinstance(t, torch.Tensor)}
    return {
        name: Variable.of((t.float() if t.dtype == torch.bfloat16 else t).numpy())
        for name, t in tensors.items()
    }


def _text(path: Path) -> Variables:
    _check_size(path, path.stat().st_size, TEXT_LIMIT)
    return read_text(path)


READERS: dict[str, Callable[[Path], Variables]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mat": _matlab,
    **dict.fromkeys((".nc", ".nc4", ".cdf"), _netcdf),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _hdf5),
    **dict.fromkeys((".pt", ".pth"), _torch),
    **dict.fromkeys((".txt", ".csv", ".tsv", ".dat", ".vec"), _text),
}


def read_variables(path: Path) -> Variables:
    """The numeric arrays in one file."""
    require(
        path.suffix.lower() in READERS,
        f"{path} has an unknown extension; use one of {' '.join(READERS)}",
    )
    require(path.stat().st_size, f"{path} is empty")
    with reading(path):
        return {
            name: v
            for name, v in READERS[path.suffix.lower()](path).items()
            if v.dtype.kind in "fiuc"
        }


def _natural(path: Path) -> list[float | str]:
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def find_files(source: str | Path) -> list[Path]:
    """A file, or the files of a folder or a pattern in natural order: 2 before 10."""
    path = Path(source)
    if path.is_file():
        return [path]
    if path.is_dir():
        paths = [
            p for p in path.iterdir() if p.suffix.lower() in READERS and not p.name.startswith(".")
        ]
    else:
        paths = [Path(name) for name in glob.glob(str(source))]  # noqa: PTH207
    require(paths, f"{source} holds no data files" if path.is_dir() else f"{source} does not exist")
    kinds = sorted({p.suffix.lower() for p in paths})
    require(
        len(kinds) == 1,
        f"{source} mixes {' and '.join(kinds)} files; give a pattern in quotes, as in "
        f"'*{kinds[0]}'",
    )
    return sorted(paths, key=_natural)


def as_series(
    paths: list[Path], first: Variables, fields: list[str], fixed: list[str]
) -> Variables:
    """The variables `fields` of several files, along a new first axis.

    Every file must hold them with the first file's shapes, and the same values of `fixed`.
    """

    @lru_cache(maxsize=1)
    def opened(path: Path) -> Variables:
        found = read_variables(path)
        for name in (*fields, *fixed):
            alike = name in found and (found[name].shape, found[name].dims) == (
                first[name].shape,
                first[name].dims,
            )
            alike = alike and (
                name in fields or np.allclose(found[name].values(), first[name].values())
            )
            require(alike, f"{path} does not match {paths[0]} in {name}; a series needs one grid")
        return found

    def stacked(name: str) -> Variable:
        def read(index: Index) -> np.ndarray:
            assert isinstance(index[0], slice)
            return np.stack([opened(path)[name].read(index[1:]) for path in paths[index[0]]])

        one = first[name]
        dims = one.dims and ("file", *one.dims)
        return replace(one, shape=(len(paths), *one.shape), read=read, dims=dims)

    return first | {name: stacked(name) for name in fields}
