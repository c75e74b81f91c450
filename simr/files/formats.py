"""Each container format as named variables. The extension picks the format."""

import glob
import math
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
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


def _decoded(name: str, raw: Variable, stated: Mapping[Any, Any]) -> Variable:
    """Apply the CF attributes `stated`: missing values become NaN, and packed ones are unpacked.

    Times with units become seconds, and the attribute `epoch` says when they start.
    """
    if raw.dtype.kind not in "fiu":
        return raw
    stated = {
        k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in stated.items()
    }
    fill = stated.get("_FillValue", _DEFAULT_FILL.get(raw.dtype.str[1:], []))
    missing = np.append(fill, stated.get("missing_value", [])).astype(float)
    missing = missing[~np.isnan(missing)].astype(raw.dtype)
    bounds = stated.get("valid_min", -np.inf), stated.get("valid_max", np.inf)
    low, high = stated.get("valid_range", bounds)
    # The limits of packed values should be packed too, and some programs give them unpacked.
    packed = any(isinstance(limit, int | np.integer) for limit in (low, high))
    scale, shift = stated.get("scale_factor", 1), stated.get("add_offset", 0)
    dtype, attrs = np.result_type(raw.dtype, np.float32), raw.attrs
    unit, _, epoch = str(stated.get("units")).partition(" since ")
    seconds = _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"))
    if seconds and (epoch or meaning(name) == "time"):
        import pandas

        start = pandas.to_datetime(epoch, errors="coerce", utc=True)
        attrs = attrs | {"epoch": None if pandas.isna(start) else start.timestamp()}
        scale, dtype = scale * seconds, np.dtype(float)

    def read(index: Index) -> np.ndarray:
        stored = raw.read(index)
        bad = np.isin(stored, missing)
        if stated.get("_Unsigned") == "true":
            stored = stored.astype(f"u{stored.itemsize}")
        values = stored if (scale, shift) == (1, 0) else stored.astype(dtype) * scale + shift
        if (low, high) != (-np.inf, np.inf):
            limited = stored if packed else values
            bad |= (limited < low) | (limited > high)
        return np.where(bad, np.nan, values) if bad.any() else values

    return replace(raw, dtype=dtype, read=read, attrs=attrs)


def _labelled(data: Any) -> Variables:
    """The variables of an xarray Dataset."""
    from xarray.conventions import encode_cf_variable

    found = {}
    for name, v in data.variables.items():
        v = encode_cf_variable(v) if v.dtype.kind in "mM" else v
        attrs = {"simr": "simr" in data.attrs, "offset": v.attrs.get("offset", 0)}
        raw = Variable.of(v, tuple(map(str, v.dims)), attrs)
        found[str(name)] = _decoded(str(name), raw, v.attrs)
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
        if h5py.check_ref_dtype(item.dtype):  # A MATLAB cell array.
            cells = [file[reference] for reference in np.ravel(item[()]) if reference]
            if all(isinstance(cell, h5py.Dataset) for cell in cells):
                found.update(_cells(name, [_transposed(Variable.of(cell)) for cell in cells]))
        elif item.dtype.kind in "fiucb" and "not a netCDF" not in str(item.attrs.get("NAME")):
            scales = [d[0].name[1:] if len(d) else "" for d in item.dims]
            labels = [d.label or s.split("/")[-1] for d, s in zip(item.dims, scales, strict=True)]
            dims = tuple(label or f"axis{n}" for n, label in enumerate(labels))
            attrs = {"hdf5": True, "scales": dict(zip(dims, scales, strict=True))}
            raw = Variable.of(item, dims if any(labels) else None, attrs)
            found[name] = _decoded(name, raw, {"missing_value": item.fillvalue or [], **item.attrs})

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
    if len(axes) == 1:  # MATLAB has no vectors.
        arrays = {name: array.ravel() for name, array in arrays.items()}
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
