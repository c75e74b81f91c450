"""How the error falls with the number of scattered sensors."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Generator, Tensor

from simr import metrics, spectral
from simr.evaluation import Arrays
from simr.inference import reconstruction
from simr.models import Kriged, Model
from simr.sensors.priors import Pod

COUNTS = (32, 64, 128, 256)
#: Each random layout is used for this many fields, and error bars are drawn for the first few.
_FIELDS, _WITH_BARS, _MEMBERS = 20, 4, 19
#: Gappy POD fits this share of as many modes as there are sensors. Validation chooses it.
_SHARES = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6)


def _trials(network: Model, modes: Tensor, count: int) -> Iterator[tuple[Model, Tensor, Tensor]]:
    """The model at new uniform sensors, some fields, and their readings: the same for any model."""
    generator = Generator().manual_seed(count)
    for part in modes.split(_FIELDS):
        placed = network.at(2 * math.pi * torch.rand(count, 2, generator=generator))
        truth = placed.task.fields(part)
        yield placed, truth, placed.task.observe(truth)


def _errors(
    estimate: Callable[[Model, Tensor], Tensor], network: Model, modes: Tensor, count: int
) -> Tensor:
    trials = _trials(network, modes, count)
    return torch.cat(
        [metrics.rel_l2(estimate(at, readings), truth) for at, truth, readings in trials]
    )


def by_count(network: Model, modes: Tensor) -> Arrays:
    """Errors `(count, field)`, how often 90% intervals hold the truth, and one example of 64."""
    generator, coverage = Generator(network.scale.device).manual_seed(0), []
    for count in COUNTS:
        covered = [
            metrics.covered(
                reconstruction.draw(at, readings[:_WITH_BARS], _MEMBERS, generator),
                truth[:_WITH_BARS],
            )
            for at, truth, readings in _trials(network, modes[: 10 * _FIELDS], count)
        ]
        coverage.append(torch.cat(covered).double().mean())
    errors = torch.stack([_errors(reconstruction.predict, network, modes, n) for n in COUNTS])
    # The example is the median of the first layout's fields by enstrophy, whatever the model.
    placed, truth, readings = next(_trials(network, modes, 64))
    case = spectral.mean_square(modes[:_FIELDS]).argsort()[len(truth) // 2, None]
    return {
        "layouts/counts": torch.tensor(COUNTS),
        "layouts/rel_l2": errors,
        "layouts/coverage": torch.stack(coverage),
        "layouts/case": case,
        "layouts/positions": placed.task.positions,
        "layouts/truth": truth[case][0].half(),
        "layouts/estimate": reconstruction.predict(placed, readings[case])[0].half(),
    }


@torch.no_grad()
def gappy(network: Model, validation: Tensor, modes: Tensor) -> Arrays:
    """The errors of gappy POD (Everson and Sirovich, 1995): least squares on the first modes."""

    def estimate(share: float) -> Callable[[Model, Tensor], Tensor]:
        def fitted(placed: Model, readings: Tensor) -> Tensor:
            assert isinstance(placed, Kriged) and isinstance(placed.prior, Pod)
            prior, task = placed.prior, placed.task
            misfit = placed.normalized(readings.to(placed.scale), 0.0)[0] - task.observe(
                prior.centre
            )
            design = prior.design(task)
            rank = round(share * len(design))
            found = misfit.flatten(1) @ torch.linalg.pinv(design[:, :rank]).T
            padded = torch.nn.functional.pad(found, (0, design.shape[1] - found.shape[1]))
            return placed.physical(prior.centre + prior.synthesize(padded), None).cpu()

        return fitted

    best = (
        min(_SHARES, key=lambda s: float(_errors(estimate(s), network, validation, count).mean()))
        for count in COUNTS
    )
    errors = [_errors(estimate(s), network, modes, n) for s, n in zip(best, COUNTS, strict=True)]
    return {"layouts/gappy": torch.stack(errors)}
