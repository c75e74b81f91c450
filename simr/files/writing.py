"""Writing fields in pieces. A file appears whole, or not at all."""

import json
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from simr.errors import require
from simr.files.fields import Grid
from simr.files.formats import WHOLE_FILE_LIMIT
from simr.files.variable import slabs
from simr.runtime import storage
from simr.sensors import Quantity
from simr.spectral import Shape

FORMATS = (".npy", ".nc", ".mat")
#: Stores snapshots `(count, channels, y, x)` from a flat index on.
Put = Callable[[int, Tensor], None]


def check_output(
    path: str | Path | None, inputs: Iterable[Path], formats: tuple[str, ...] = FORMATS
) -> None:
    """Refuse, before any work, a path that has no known format or is one of the inputs."""
    if path is not None:
        path = Path(path)
        require(path.suffix.lower() in formats, f"{path} must end in {', '.join(formats)}")
        clash = path.exists() and any(path.samefile(source) for source in inputs)
        require(
            not clash, f"{path} is an input, and inputs are never overwritten; choose another name"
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
    array: np.ndarray | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """Every axis of the stored array."""
        component = {"component": 2} if self.quantity == "velocity" else {}
        return {**self.lead, **component, "y": self.shape[0], "x": self.shape[1]}

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        """The values along each axis that has any."""
        return self.labels | (
            dict(zip("yx", self.grid.ticks(self.shape), strict=True)) if self.grid else {}
        )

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
    header = np.lib.format.open_memmap(
        path, "w+", output.dtype, tuple(output.sizes.values())
    ).offset
    with path.open("r+b") as file:

        def put(start: int, values: Tensor) -> None:
            block = values.numpy().astype(output.dtype, order="C", copy=False)
            file.seek(header + start * block[0].nbytes)
            block.tofile(file)

        yield put


@contextmanager
def _netcdf(output: Output, path: Path) -> Iterator[Put]:
    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        file.dimensions = output.sizes
        for name, values in output.coordinates.items():
            file.create_variable(name, (name,), data=values)
        variable = file.create_variable(
            output.name or output.quantity, tuple(output.sizes), output.dtype
        )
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
    """Yield the function that stores each piece."""
    if output.path is None:
        with _in_memory(output) as put:
            yield put
        return
    path, size = (
        Path(output.path),
        math.prod(output.sizes.values()) * np.dtype(output.dtype).itemsize,
    )
    kind, needs = path.suffix.lower(), f"the result takes {size / 2**30:.1f} GiB"
    require(
        kind != ".mat" or size < WHOLE_FILE_LIMIT,
        f"{needs}, and a .mat file holds 2; write .nc or .npy",
    )
    with storage.atomic(path) as scratch:
        require(
            size < shutil.disk_usage(path.parent).free,
            f"{needs}, more than is free in {path.parent}",
        )
        with {".npy": _npy, ".nc": _netcdf, ".mat": _matlab}[kind](output, scratch) as put:
            yield put
