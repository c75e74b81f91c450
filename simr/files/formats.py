"""Each container format as named variables. The extension picks the format."""

import glob
import math
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from simr.errors import SimrError, require
from simr.files.columns import read_text
from simr.files.names import meaning
from simr.files.variable import Index, Variable, Variables

#: The most bytes that a format may hold if it cannot be read or written in pieces.
WHOLE_FILE_LIMIT = 2 * 2**30
TEXT_LIMIT = 2**28
#: What NetCDF puts where nothing was written, by type.
_DEFAULT_FILL = {"f4": 15 * 2.0**119, "f8": 15 * 2.0**119, "i2": 1 - 2**15, "i4": 1 - 2**31}
_SECONDS = {"day": 86400.0, "hour": 3600, "minute": 60, "second": 1}
_SECONDS |= {"millisecond": 1e-3, "ms": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}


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


def _decoded(name: str, raw: Variable) -> Variable:
    """Apply the CF conventions: missing values become NaN, and packed values are unpacked.

    Times with units become seconds, and the attribute `epoch` says when they start.
    """
    attrs = {k: v.decode() if isinstance(v, bytes) else v for k, v in raw.attrs.items()}
    if raw.dtype.kind not in "fiu":
        return raw
    fills = [attrs.get("_FillValue", _DEFAULT_FILL.get(raw.dtype.str[1:], []))]
    fills.append(attrs.get("missing_value", []))
    missing = np.concatenate([np.ravel(fill) for fill in fills]).astype(raw.dtype)
    bounds = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
    low, high = attrs.get("valid_range", bounds)
    scale, shift = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    dtype = np.result_type(raw.dtype, np.float32)
    unit, _, epoch = str(attrs.get("units")).partition(" since ")
    if (epoch or meaning(name) == "time") and {unit, unit[:-1]} & _SECONDS.keys():
        import pandas

        start = pandas.to_datetime(epoch, errors="coerce", utc=True)
        attrs["epoch"] = None if pandas.isna(start) else start.timestamp()
        scale, dtype = scale * (_SECONDS.get(unit) or _SECONDS[unit[:-1]]), np.dtype(float)

    def read(index: Index) -> np.ndarray:
        values = raw.read(index)
        bad = np.isin(values, missing)
        if attrs.get("_Unsigned") == "true":
            values = values.astype(f"u{values.itemsize}")
        bad |= (values < low) | (values > high)
        return np.where(bad, np.nan, values.astype(dtype) * scale + shift)

    return replace(raw, dtype=dtype, read=read, attrs=attrs)


def _labelled(data: Any) -> Variables:
    """The variables of an xarray Dataset."""
    from xarray.conventions import encode_cf_variable

    found = {}
    for name, v in data.variables.items():
        v = encode_cf_variable(v) if v.dtype.kind in "mM" else v
        raw = Variable.of(v, tuple(map(str, v.dims)), data.attrs | v.attrs)
        found[str(name)] = _decoded(str(name), raw)
    return found


def _netcdf(path: Path) -> Variables:
    import xarray

    return _labelled(xarray.open_dataset(path, decode_cf=False, cache=False))


def _hdf5(path: Path) -> Variables:
    import h5py

    file, found = h5py.File(path, "r"), {}

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            return
        if item.dtype == h5py.ref_dtype:  # A MATLAB cell array.
            found.update(_cells(name, [_transposed(Variable.of(file[r])) for r in item[()].flat]))
        elif "not a netCDF variable" not in str(item.attrs.get("NAME")):
            scales = [d[0].name[1:] if len(d) else "" for d in item.dims]
            labels = [d.label or s.split("/")[-1] for d, s in zip(item.dims, scales, strict=True)]
            dims = tuple(label or f"axis{n}" for n, label in enumerate(labels))
            attrs = {key: item.attrs[key] for key in item.attrs if not key.endswith("_LIST")}
            attrs |= {"hdf5": True, "scales": dict(zip(dims, scales, strict=True))}
            attrs = (
                {"missing_value": item.fillvalue or []} | attrs if item.dtype.kind != "V" else {}
            )
            found[name] = _decoded(name, Variable.of(item, dims if any(labels) else None, attrs))

    file.visititems(visit)
    return found


def _transposed(raw: Variable) -> Variable:
    """MATLAB 7.3 stores every array transposed."""
    return Variable(
        raw.shape[::-1], raw.dtype, lambda index: raw.read(index[::-1]).T, None, {"matlab": True}
    )


def _cells(name: str, cells: list[Variable]) -> Variables:
    """A cell array of like arrays, as one array with the cells first."""
    if len({cell.shape for cell in cells}) != 1 or not math.prod(cells[0].shape):
        return {}
    return {name: cells[0].stacked(len(cells), cells.__getitem__, "cell")}


def _unpacked(name: str, array: np.ndarray) -> Variables:
    """What a MATLAB variable holds. The fields of a structure are NAME/FIELD."""
    if array.dtype.names:
        members = (_unpacked(f"{name}/{key}", array[key]) for key in array.dtype.names)
        return {key: v for member in members for key, v in member.items()}
    if array.dtype != object:
        return {name: Variable.of(array, None, {"matlab": True})}
    if array.size == 1 and (array.item().dtype.names or "/" in name):
        return _unpacked(name, array.item())
    return _cells(name, [Variable.of(cell, None, {"matlab": True}) for cell in array.flat])


def _matlab(path: Path) -> Variables:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        found = {name: v for name, v in _hdf5(path).items() if not name.startswith("#")}
        return {name: v if "stacked" in v.attrs else _transposed(v) for name, v in found.items()}
    _check_size(path, sum(4 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    arrays = {k: v for k, v in scipy.io.loadmat(path).items() if isinstance(v, np.ndarray)}
    axes = tuple(arrays.pop("simr_axes").item().split(",")) if "simr_axes" in arrays else ()
    found = {key: v for name, a in arrays.items() for key, v in _unpacked(name, a).items()}
    return found | {
        name: replace(v, dims=axes, attrs={"simr": True})
        for name, v in found.items()
        if len(v.shape) == len(axes) and name not in (*axes, "x", "y")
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
    **dict.fromkeys((".txt", ".csv", ".tsv", ".dat", ".vec", ".tec"), _text),
}


def is_text(path: Path) -> bool:
    """Whether a file is read as text. OpenFOAM's files have no extension."""
    return READERS.get(path.suffix.lower(), _text) is _text


def read_variables(path: Path) -> Variables:
    """The numeric arrays in one file."""
    kind = path.suffix.lower()
    require(
        kind in READERS or not kind,
        f"{path} has an unknown extension; use one of {' '.join(READERS)}",
    )
    require(path.stat().st_size, f"{path} is empty")
    with reading(path):
        return {
            name: v for name, v in READERS.get(kind, _text)(path).items() if v.dtype.kind in "fiucb"
        }


def array_variables(source: Any) -> Variables:
    """The arrays in a NumPy array, masked or not, a tensor, or an xarray object."""
    if hasattr(source, "coords"):
        whole = hasattr(source, "data_vars")
        return _labelled(source if whole else source.to_dataset(name="array"))
    array = np.ma.asarray(
        source.detach().cpu() if isinstance(source, torch.Tensor) else source, order="K"
    )
    require(array.dtype.kind in "fiuc", "the array does not hold numbers")
    values = np.where(array.mask, np.nan, array.data) if np.ma.is_masked(array) else array.data
    return {"array": Variable.of(values)}


def natural(path: Path | str) -> list[float | str]:
    """The key that sorts 2 before 10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def find_files(source: str | Path) -> list[Path]:
    """A file, or the files of a folder or a pattern, in natural order."""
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
    return sorted(paths, key=natural)
