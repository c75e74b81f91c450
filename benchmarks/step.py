"""One training step of full-size SIMR-NO at batch 16, beside the same model with plain FFTs.

A step is the library's own: forward, backward, clipping and Adam. Each contestant runs in a
process of its own, which gives its peak memory.
"""

import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import product
from multiprocessing import get_context

import torch
from torch import Tensor

from benchmarks.plain import PlainConv
from benchmarks.timing import difference, medians, peak_bytes, record
from simr import models
from simr.data import SimulatedFields, frozen_test_set
from simr.experiments.presets import RE40
from simr.models import Model
from simr.models.cost import operations
from simr.models.spectral_conv import FourierBlock
from simr.runtime import devices
from simr.training import loop, supervised


def stepper(model: Model, batch: int, mixed: bool) -> Callable[[], Tensor]:
    """A training step on the first test fields, whose weights are thrown away."""
    device = model.scale.device
    fields = SimulatedFields(frozen_test_set("re40").modes[:batch].to(device), model.task)
    state = loop.State(model, supervised.Supervised(fields), loop.Recipe(mixed=mixed))
    return partial(state.step, torch.arange(batch, device=device), torch.Generator(device), 5e-4)


def _traffic(model: Model, step: Callable[[], Tensor]) -> int:
    """What the backward pass needs is written and read once, and Adam moves a weight 8 times."""
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        step()
    return 2 * sum(kept.values()) + 8 * 4 * model.parameter_count()


def _measure(
    plain: bool, mixed: bool, reused: bool, device: torch.device
) -> tuple[dict[str, float], Tensor]:
    model = models.build("simr-no", RE40)
    needed = 3 * 16 * operations(model)
    if plain:
        for block in [module for module in model.modules() if isinstance(module, FourierBlock)]:
            block.spectral = PlainConv(block.spectral)
    # At first the spectral weights are too small for the loss to show a wrong layer.
    layer = next(
        module for module in model.to(device).modules() if isinstance(module, FourierBlock)
    )
    probe = torch.randn(1, 64, 64, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        output = layer.spectral(probe.to(device)).cpu()
    step = stepper(model, 16, mixed)
    with devices.true_float32(), devices.reused_memory() if reused else nullcontext():
        trace: list[Tensor] = []
        traffic = _traffic(model, lambda: trace.append(step()))
        figures = medians({"seconds": lambda: trace.append(step())}, device, 3, warm_up=0)
    cpu_peak = peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else cpu_peak
    figures |= {"peak_bytes": peak, "operations": needed, "bytes": traffic}
    return figures, torch.cat([output.flatten(), torch.stack(trace).cpu()])


def main(device: torch.device) -> None:
    """Time each contestant. Its layer and its four losses must match those of plain float32."""
    rows: dict[str, dict[str, object]] = {"system": {}, "reused": {}}
    precisions, reference = (False, True)[: 1 + devices.has_bfloat16(device)], None
    for memory, mixed, plain in product(rows, precisions, (True, False)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            figures, seen = pool.submit(_measure, plain, mixed, memory == "reused", device).result()
        reference = seen if reference is None else reference
        assert difference(seen[:-4], reference[:-4]) < 1e-5
        error = (seen[-4:] / reference[-4:] - 1).abs().max().item()
        assert error < (2e-2 if mixed else 1e-3), error
        name = f"{'plain' if plain else 'simr'}, {'bfloat16' if mixed else 'float32'}"
        rows[memory][name] = figures | {"error": error}
    record("step", {"rows": rows}, device)
