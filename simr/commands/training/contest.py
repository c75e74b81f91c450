"""A new model beside its rivals, on held-out snapshots."""

import math
from collections.abc import Callable, Mapping
from functools import cache

import torch
from torch import Tensor

from simr import metrics, models
from simr.inference import reconstruction
from simr.models import Model
from simr.training.supervised import Supervised

#: A rival gives way only to a model whose mean validation error is lower by this share, and by
#: two standard errors.
_MARGIN = 0.02
_WORDS = {"model": "this model", "mean": "the time mean", "parent": "the model that it began as"}


def errors(model: Model, held_out: Supervised, scale: Model) -> Tensor:
    """The relative L2 error of each snapshot. All rivals get the noise that `scale` would get."""
    scores = []
    for _, truth, readings, sigma in held_out.examples(scale):
        if not model.flexible and held_out.fields.filler is not None:
            readings = readings.where(
                readings.isfinite(), model.task.observe(held_out.fields.filler)
            )
        fields = reconstruction.predict(model, readings, sigma.max().item())
        scores.append(metrics.rel_l2(fields, truth.cpu()))
    return torch.cat(scores)


def clearly_better(own: Tensor, rival: Tensor) -> bool:
    """Whether paired errors favour the first model by more than chance."""
    gain = rival - own
    chance = 2 * gain.std() / math.sqrt(len(gain)) if len(gain) > 1 else 0
    return bool(gain.mean() > max(chance, _MARGIN * rival.mean()))


def scores(rivals: Mapping[str, Model], held_out: Supervised) -> dict[str, float]:
    """The mean error of the "model", of its rivals, "pod" among them, and of simple guesses."""
    pod, device = rivals["pod"], rivals["pod"].scale.device
    assert isinstance(pod, models.Kriged)
    task, centre = pod.task, pod.physical(pod.prior.centre, None)
    simple = ["aligned-bicubic", *["fourier"] * task.domain.periodic]
    guesses = {
        n: models.build(n, task).to(device)
        for n in (["thin-plate"] if task.sensors.positions else simple)
    }
    once = cache(lambda model: errors(model, held_out, pod))
    found = {name: once(model) for name, model in {**rivals, **guesses}.items()}
    truths = (example.truth for example in held_out.examples(pod))
    found["mean"] = torch.cat([metrics.rel_l2(centre.expand_as(t), t) for t in truths])
    return {name: values.nanmean().item() for name, values in found.items()}


def verdict(measure: str, found: Mapping[str, float], report: Callable[[str], None]) -> None:
    """Say the scores, and which is best."""
    words = {
        name: _WORDS.get(name, name if name == "pod" else f"{name} interpolation") for name in found
    }
    report(f"held-out {measure}: " + ", ".join(f"{words[n]} {e:.4f}" for n, e in found.items()))
    best = min(found, key=found.__getitem__)
    if found["model"] <= found[best] * (1 + 1e-4):
        report("this model is the best of these")
    else:
        advice = "use --model pod, or " * (best == "pod") + "train for more --steps or on more data"
        report(f"{words[best]} is better than this model; {advice}")
