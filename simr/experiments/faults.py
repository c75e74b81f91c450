"""What bad sensors cost, and how often `simr reconstruct` notices them."""

import math
from collections.abc import Mapping

import torch
from torch import Generator, Tensor

from simr import metrics, spectral
from simr.evaluation import Arrays
from simr.files import filled
from simr.inference import reconstruction
from simr.inference.reconstructor import Reconstructor
from simr.inference.trained import TrainedModel
from simr.sensors import add_noise, rms

#: The snapshots in each file. A spike's size, and the noise, are multiples of the readings' rms.
FILE, SPIKE, NOISE = 100, 3.0, 0.05


def _spoiled(readings: Tensor, generator: Generator) -> dict[str, tuple[Tensor, Tensor | None]]:
    """Each fault's readings, and which of them are bad, if any can be singled out."""
    count, size = readings[0].numel(), rms(readings)
    places = torch.randint(count, (len(readings),), generator=generator)
    one = torch.nn.functional.one_hot(places, count).bool().view_as(readings)
    same = one[::FILE].repeat_interleave(FILE, 0)[: len(one)]
    signs = torch.randn(readings.shape, generator=generator).sign()
    return {
        "clean": (readings, None),
        "missing": (readings.masked_fill(one, math.nan), one),
        "dead": (readings.masked_fill(same, 0), same),
        "spike": (readings + SPIKE * size * signs * one, one),
        "noise": (add_noise(readings, NOISE * size, generator), None),
        "mirrored": (readings.flip(-1), None),
    }


def fault_costs(
    model: TrainedModel, name: str, truth: Tensor, others: Mapping[str, Tensor], seed: int = 0
) -> Arrays:
    """Spoil the readings of fields in each of several ways, and reconstruct them in files of 100.

    The faults are `clean` (none), `missing` (one NaN in each snapshot), `dead` (one sensor reads 0
    throughout), `spike` (3 rms on one reading of each snapshot), `noise` (5%, not stated),
    `mirrored` (in x), and each key of `others`.

    Args:
        model: A model with a grid of sensors.
        name: Its name, by which a shipped model's twin for noise is found.
        truth: Independent fields of its flow, `(snapshot, channels, y, x)` on any grid.
        others: Such fields of other flows, by any label.
        seed: It fixes the faults.

    Returns:
        For each fault, these arrays with one value a snapshot:
        `FAULT/unchecked` is the relative L2 error of the network alone, with a gap filled by its
        nearest neighbour. `FAULT/error` is that of `simr reconstruct`, and NaN if it refuses.
        `FAULT/refused` is 1 where it does. `FAULT/noise` is the noise that it assumes, over the
        model's scale. `FAULT/caught` is 1 where the bad reading is left out; for the faults with
        no one bad reading, where any is left out or the snapshot is called unusual.
    """
    network, generator = model.network, Generator().manual_seed(seed)
    observe, truth = network.task.observe, truth.cpu()
    cases = {key: (truth, *case) for key, case in _spoiled(observe(truth), generator).items()}
    cases |= {key: (fields.cpu(), observe(fields.cpu()), None) for key, fields in others.items()}
    arrays: dict[str, list[Tensor]] = {}
    for fault, (fields, readings, bad) in cases.items():
        shape = spectral.shape_of(fields)
        for rows in torch.arange(len(fields)).split(FILE):
            reader = Reconstructor.survey(model, name, readings[rows])
            screened, refused = reader.screen(readings[rows]), reader.screen.objection is not None
            out = screened.readings.isnan()
            caught = (out if bad is None else out & bad[rows]).flatten(1).any(1)
            if bad is None:
                caught |= reader.screen.unusual(screened)
            plain = reconstruction.predict(network, filled(readings[rows].clone()), 0.0, shape)
            ours = (
                math.nan * plain
                if refused
                else reader(readings[rows], shape, None, generator)[0][0]
            )
            found = {
                "unchecked": metrics.rel_l2(plain, fields[rows]),
                "error": metrics.rel_l2(ours, fields[rows]),
                "refused": torch.full((len(rows),), float(refused)),
                "noise": torch.full((len(rows),), reader.screen.level),
                "caught": caught.float(),
            }
            for key, values in found.items():
                arrays.setdefault(f"{fault}/{key}", []).append(values)
    return {key: torch.cat(values) for key, values in arrays.items()}
