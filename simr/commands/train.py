"""`simr train`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from simr.commands import common
from simr.commands.training import contest, labelled, starters, unlabelled
from simr.commands.training.data import Request, survey
from simr.errors import SimrError, require
from simr.files import Layout, Source, open_fields, read_positions
from simr.flow import Flow
from simr.inference import trained
from simr.runtime import devices, distributed, storage
from simr.training.fit import discard


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Keep a folder for this training alone, and leave no trace if nothing is written."""
    require(not folder.is_file(), f"{folder} is a file; give a folder")
    storage.check_writable(folder / trained.CARD)
    new, lock = not folder.exists(), FileLock(folder / ".training.lock", timeout=0)
    try:
        if distributed.is_main():
            lock.acquire()
    except Timeout as error:
        raise SimrError(
            f"another training is writing to {folder}; choose another folder"
        ) from error
    try:
        require(
            not (folder / trained.CARD).exists(),
            f"{folder} holds a model already; choose another folder",
        )
        require(
            not (folder / trained.WEIGHTS).exists(),
            f"{folder} holds another {trained.WEIGHTS}; choose another folder",
        )
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):  # Windows keeps an open file, and a full folder stays.
                Path(lock.lock_file).unlink()
                if new:
                    folder.rmdir()
            lock.release()


def train(
    data: Source,
    output: str | Path,
    *,
    model: str | Path | None = None,
    factor: int | None = None,
    offset: int | None = None,
    positions: Source | None = None,
    noise: float | None = None,
    periodic: bool | None = None,
    shifts: str = "",
    kolmogorov: float | None = None,
    wavenumber: int = 4,
    amplitude: float = 1.0,
    drag: float = 0.0,
    label_free: bool = False,
    gap: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    layout: Layout | None = None,
    device: str = "cpu",
    report: Callable[[str], None] = print,
) -> dict[str, float]:
    """Train or fine-tune a model, and save it. A run that was killed resumes.

    Args:
        data: Fine fields `(..., [2,] y, x)`, in which NaN is an unknown value. With `label_free`,
            readings `([record,] time, [2,] y, x)` in the equation's units.
        output: A folder for the model.
        model: An architecture, or a trained model to fine-tune. By default a network is trained,
            and kept if it clearly beats "pod".
        factor: Sensors read every `factor`-th point, by default every 8th.
        offset: The index of the first sensor, by default 0.
        positions: Scattered sensors instead: rows of x and y, in the data's coordinates. Data
            without coordinates spans 2π if it is periodic, and otherwise counts grid points.
        noise: Train for noise of this fraction of the readings' rms.
        periodic: Whether the fields join up at their edges. By default, as they look.
        shifts: "x", "y" or "xy": directions in which shifted copies are valid examples.
        kolmogorov: The data is Kolmogorov flow at this Reynolds number, with all its symmetries.
        wavenumber: n in that flow's body force (A sin ny, 0).
        amplitude: A in that force.
        drag: That flow's coefficient of linear drag.
        label_free: Learn from readings and that flow's equation alone.
        gap: The time between those readings' frames, if the file has no times.
        steps: The number of optimizer steps: 1,000, or 1,500 without labels.
        batch: Examples a step.
        rate: The learning rate.
        seed: The seed of the weights and of the order of the examples.
        options: Options of the architecture, such as `{"width": 32}`.
        layout: How to read `data`.
        device: "cpu" or "cuda".
        report: It gets each line of progress, and the verdict.

    Returns:
        The mean relative L2 error on held-out snapshots: of the "model", of "pod", of the time
        "mean", of interpolation and of any "parent". Without labels, the held-out loss of the
        "model" and of interpolation.
    """
    folder, name = Path(output), None if model is None else str(model)
    parent = starters.parent_of(name)
    common.check_count("--steps", steps, 10**8)
    common.check_count("--batch", batch, 4096)
    require(not (parent and options), "a trained model keeps its options; leave out --option")
    require(positions is None or factor is offset is None, "give --factor or --positions, not both")
    require(label_free or gap is None, "--gap is for --label-free")
    flow = Flow(1.0 if kolmogorov is None else kolmogorov, wavenumber, amplitude, drag)
    require(
        kolmogorov is not None or flow == Flow(1.0), "the forcing and the drag need --kolmogorov"
    )
    report = report if distributed.is_main() else lambda _: None
    with _claimed(folder):
        file = open_fields(data, layout, parent.task.sensors.quantity if parent else None)
        content, gaps = survey(file)
        asked = Request(
            model=name,
            flow=None if kolmogorov is None else flow,
            factor=factor,
            offset=offset,
            positions=None if positions is None else torch.from_numpy(read_positions(positions)),
            noise=noise,
            periodic=periodic,
            shifts=shifts,
            steps=steps,
            batch=batch,
            rate=rate,
            seed=seed,
            options=options or {},
            gaps=gaps,
            about={"model": name, "data": content, "shifts": shifts},
            folder=folder,
            device=devices.resolve(device),
            report=report,
        )
        if label_free:
            result, scores = unlabelled.train(file, asked, gap)
        else:
            result, scores = labelled.train(file, asked, parent)
        result.scores = {"held_out_loss" if label_free else "held_out_rel_l2": scores}
        contest.verdict("loss" if label_free else "relative L2", scores, report)
        with distributed.main_first():
            if distributed.is_main():
                result.save(folder)
                discard(folder)
    return scores
