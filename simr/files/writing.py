"""Writing fields in pieces. A file appears whole or not at all, and replaces only simr's own."""

import json
import math
import mmap
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from torch import Tensor

from simr.errors import SimrError, require
from simr.files import formats
from simr.files.fields import Grid
from simr.files.variable import slabs
from simr.runtime import storage
from simr.sensors import Quantity
from simr.spectral import Shape

FORMATS = (".npy", ".nc", ".mat")
#: Stores snapshots `(count, channels, y, x)` from a flat index on.
Put = Callable[[int, Tensor], None]
#: A .npy header may be padded to any multiple of 64 bytes, and NumPy pads it to 128. The format
#: has no room for a signature, so simr knows its own files by this length.
_NPY_HEADER = 704
_NPY_START = np.lib.format.magic(1, 0) + (_NPY_HEADER - 10).to_bytes(2, "little")


def _is_own(path: Path) -> bool:
    """Whether simr wrote a file, and no variable has been added to it."""
    if path.suffix.lower() in (".nc", ".mat"):
        try:
            variables = formats.read_variables(path)
        except SimrError:
            return False
        fields = [v for name, v in variables.items() if name not in ("time", "y", "x")]
        return len(fields) == 1 and fields[0].attrs.get("simr", False)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if path.suffix.lower() == ".npy":
            return content[: len(_NPY_START)] == _NPY_START
        return content.rfind(storage.SIGNATURE.encode()) >= 0


def check_output(
    path: str | Path | None,
    inputs: Iterable[Path],
    formats: tuple[str, ...] = FORMATS,
    overwrite: bool = False,
) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something.

    Args:
        path: The output. None, for a result in memory, always passes.
        inputs: The files that the command reads. They are never replaced.
        formats: The extensions that the command can write.
        overwrite: Allow a file that simr did not write to be replaced.
    """
    if path is None:
        return
    path = Path(path)
    require(path.suffix.lower() in formats, f"{path} must end in {', '.join(formats)}")
    storage.check_writable(path)
    if path.exists():
        require(
            not any(path.samefile(source) for source in inputs),
            f"{path} is an input, and inputs are never overwritten; choose another name",
        )
        require(
            overwrite or not path.stat().st_size or _is_own(path),
            f"{path} exists, and holds what simr did not write; choose another name, or replace "
            "it with --overwrite",
        )


@dataclass
class Output:
    """What is to be written. Without a path, `writing` leaves the result in `array`."""

    path: str | Path | None
    lead: dict[str, int]
    quantity: Quantity
    shape: Shape
    grid: Grid | None
    provenance: dict[str, Any]
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    dtype: str = "float32"
    #: What to call the variable, if not by its quantity.
    name: str | None = None
    #: x and y of scattered sensors, `(sensor, 2)`. Their `shape` is `(1, sensor)`, with no `grid`.
    positions: np.ndarray | None = None
    array: np.ndarray | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """Every axis of the stored array."""
        component = {"component": 2} if self.quantity == "velocity" else {}
        rows, columns = self.shape
        space = {"y": rows, "x": columns} if self.positions is None else {"sensor": columns}
        return self.lead | component | space

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        """The times, and the values of y and x, where they are known."""
        if self.positions is not None:
            return self.labels | {"y": self.positions[:, 1], "x": self.positions[:, 0]}
        ticks = self.grid.ticks(self.shape) if self.grid else []
        return self.labels | dict(zip("yx", ticks, strict=False))

    def into(self, array: Any) -> Put:
        """A `Put` for anything that slices like the stored array."""

        def put(start: int, values: Tensor) -> None:
            left = values.numpy()
            for index, count in slabs(tuple(self.lead.values()), start, start + len(values)):
                shape = np.broadcast_to(0, array.shape)[index].shape
                array[index], left = left[:count].reshape(shape), left[count:]

        return put


@contextmanager
def _in_memory(output: Output) -> Iterator[Put]:
    output.array = np.empty(tuple(output.sizes.values()), output.dtype)
    yield output.into(output.array)


@contextmanager
def _npy(output: Output, path: Path) -> Iterator[Put]:
    shape = tuple(map(int, output.sizes.values()))
    header = {"descr": np.dtype(output.dtype).str, "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        file.write((_NPY_START + repr(header).encode()).ljust(_NPY_HEADER - 1) + b"\n")

        def put(start: int, values: Tensor) -> None:
            block = values.numpy().astype(output.dtype, order="C", copy=False)
            file.seek(_NPY_HEADER + start * block[0].nbytes)
            block.tofile(file)

        yield put


@contextmanager
def _netcdf(output: Output, path: Path) -> Iterator[Put]:
    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        file.dimensions = output.sizes
        for name, values in output.coordinates.items():
            file.create_variable(name, (name if name in output.sizes else "sensor",), data=values)
        variable = file.create_variable(
            output.name or output.quantity, tuple(output.sizes), output.dtype
        )
        if output.positions is not None:
            variable.attrs["coordinates"] = "x y"
        yield output.into(variable)
        for name, value in storage.stamp("fields", output.provenance).items():
            file.attrs[name] = (
                value if type(value) in (str, int, float) else json.dumps(value, ensure_ascii=False)
            )


@contextmanager
def _matlab(output: Output, path: Path) -> Iterator[Put]:
    import scipy.io

    with _in_memory(output) as put:
        yield put
    provenance = json.dumps(storage.stamp("fields", output.provenance))
    about = {"simr_axes": ",".join(output.sizes), "provenance": provenance}
    scipy.io.savemat(
        path,
        {output.name or output.quantity: output.array, **output.coordinates, **about},
        appendmat=False,
    )
    output.array = None


@contextmanager
def writing(output: Output) -> Iterator[Put]:
    """Yield the function that stores each piece. A result with no room is refused at once."""
    size = math.prod(output.sizes.values()) * np.dtype(output.dtype).itemsize
    needs = f"the result takes {size / 2**30:.3g} GiB"
    if output.path is None:
        require(
            size < psutil.virtual_memory().available,
            f"{needs}, more than the free memory; give an output file, or ask for less",
        )
        with _in_memory(output) as put:
            yield put
        return
    path = Path(output.path)
    kind = path.suffix.lower()
    require(
        kind != ".mat" or size < formats.WHOLE_FILE_LIMIT,
        f"{needs}, and a .mat file holds 2; write .nc or .npy",
    )
    with storage.atomic(path) as scratch:
        require(
            size < shutil.disk_usage(path.parent).free,
            f"{needs}, more than is free in {path.parent}; ask for less, or write elsewhere",
        )
        with {".npy": _npy, ".nc": _netcdf, ".mat": _matlab}[kind](output, scratch) as put:
            yield put
