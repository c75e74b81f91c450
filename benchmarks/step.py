"""One training step of full-size SIMR-NO at batch 16, beside the same model written plainly.

A step is the library's own: forward, backward, clipping and Adam. The plain model has rfft2 in its
spectral layers, and torch's own convolutions. Both reuse freed memory.
"""

from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.plain import PlainConv
from benchmarks.timing import difference, medians, record
from simr import models
from simr.data import SimulatedFields, frozen_test_set
from simr.experiments.presets import RE40
from simr.models.spectral_conv import FourierBlock
from simr.runtime import devices
from simr.training import loop, supervised

BATCH, ROUNDS = 16, 2


def _measure(plain: bool, mixed: bool, device: torch.device) -> tuple[float, Tensor, Tensor]:
    """The seconds of a step, the losses, and one spectral layer's output."""
    model = models.build("simr-no", RE40)
    blocks = [module for module in model.modules() if isinstance(module, FourierBlock)]
    if plain:
        for block in blocks:
            block.spectral = PlainConv(block.spectral)
        for layer in (module for module in model.modules() if isinstance(module, nn.Conv2d)):
            layer.forward = partial(nn.Conv2d.forward, layer)
    # At first the spectral weights are too small for the loss to show a wrong layer.
    probe = torch.randn(1, 64, 64, 64, generator=torch.Generator().manual_seed(0))
    output = blocks[0].spectral(probe).detach()
    fields = SimulatedFields(frozen_test_set("re40").modes[:BATCH].to(device), model.task)
    state = loop.State(model.to(device), supervised.Supervised(fields), loop.Recipe(mixed=mixed))
    step = partial(state.step, torch.arange(BATCH, device=device), torch.Generator(device), 5e-4)
    losses: list[Tensor] = []
    with devices.true_float32(), devices.reused_memory():
        seconds = medians({"step": lambda: losses.append(step())}, device, ROUNDS)["step"]
    return seconds, torch.stack(losses), output


def main(device: torch.device) -> None:
    """Time each contestant. Its layer and its losses must match those of plain float32."""
    contestants = {"plain, float32": (True, False), "simr, float32": (False, False)}
    if devices.has_bfloat16(device):
        contestants |= {"plain, bfloat16": (True, True), "simr, bfloat16": (False, True)}
    results = {name: _measure(*options, device) for name, options in contestants.items()}
    rows, (_, plain_losses, plain_output) = {}, results["plain, float32"]
    for name, (seconds, losses, output) in results.items():
        error = (losses / plain_losses - 1).abs().max().item()
        assert difference(output, plain_output) < 1e-5
        assert error < (2e-2 if contestants[name][1] else 1e-3), error
        rows[name] = {"seconds": seconds, "error": error}
    record("step", {"batch": BATCH, "rows": rows}, device)
