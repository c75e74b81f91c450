"""What a model knows of its training readings, so as to judge new ones.

A `Mixture` describes the readings, and held-out readings show how far from it the flow's own may
lie. Readings are normalized here, `(snapshot, channels, y, x)`, and so is the noise.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from simr.inference.mixture import BATCH, Gaussian, Mixture, Prediction
from simr.sensors import Task

_UNITS = "convert them to the training data's units"
_OTHER_FLOW = "for another flow, Reynolds number or domain, use simr train"
_PATTERN = (
    "their pattern is not the training flow's; check the axes and where y starts; for very noisy "
    f"readings give --noise; {_OTHER_FLOW}"
)
#: What each column of `Guard.measures` detects, and the way forward. The plainest come first.
CAUSES = (
    f"they are too large; {_UNITS}; {_OTHER_FLOW}",
    f"they are too small; {_UNITS}; {_OTHER_FLOW}",
    "they fit far better with x and y swapped; name the file's axes, as in --axes sample,x,y",
    "they fit far better with their signs flipped; check the signs, and the direction of y",
    "they fit far better mirrored in x; check the direction of x, and where y starts",
    "they fit far better mirrored in y; check the direction of y, and the signs",
    _PATTERN,
    _PATTERN,
    "they are too large for their pattern, as at a higher Reynolds number; check their units; "
    + _OTHER_FLOW,
    "they are too small for their pattern, as at a lower Reynolds number; check their units; "
    + _OTHER_FLOW,
)
_SIZE, _MISTAKES, _DISTANCE, _EXCESS = slice(0, 2), slice(2, 6), 6, slice(8, 10)
#: The noise levels that an estimate chooses from: none, and 0.1% to 32% in steps of a tenth.
#: More than that is far likelier to be a burst, or another flow.
_LEVELS = torch.cat([torch.zeros(1), torch.logspace(-3, -0.5, 61)]).double()
#: Noise is believed if it raises the log density by the sum of: this much for each reading, this
#: much times the level for each reading, and this much over the whole file. Real noise at Re 40
#: gains three times that at 5% and above, and the largest bursts do not reach it.
_NOISE_GAIN, _GAIN_PER_LEVEL, _NOISE_EVIDENCE = 0.001, 0.25, 16.0
#: The least noise that a fit allows for: the precision of float16, in which its axes are stored.
_ROUNDING = 2**-11
#: Less noise than this cannot be told from what the mixture leaves out of the velocity at Re 34.
_FAINT = 0.004
#: A component has at most this many axes, and needs this many distinct snapshots. All axes
#: together hold at most this many numbers, which is 0.4 MB on disk.
_RANK, _PER_COMPONENT, _STORED = 128, 400, 210_000
#: How many shifted copies of a known flow's field count as distinct, since sensors see each anew.
_COPIES = 10
#: The fewest held-out snapshots that can set bounds, the most, and the most noise that they get.
_FEWEST_HELD_OUT, _HELD_OUT, _HELD_OUT_NOISE = 4, 4096, 0.1
#: The shares of held-out snapshots that may have a reading mistaken for a spike, and that may be
#: unusual for any one cause.
FALSE_SPIKES, _FALSE_ALARMS = 0.0025, 0.0003
#: A reading's error is taken to follow Student's t with this many degrees of freedom. At Re 40,
#: more of them miss more spikes in bursts, and fewer miss more small ones in calms.
_ERROR_FREEDOM = 3
#: The factor by which a snapshot may lie beyond the training sizes, if nothing else is known.
_SLACK = 1.25
#: The median and the bound of a snapshot's largest surprise where no held-out readings tell them.
#: The bound is a miss of 5.8 standard deviations, for a reading that the others say nothing about.
_SURPRISES = (1.5, 5.0)
#: A file of n independent snapshots leans one way at 4.5 + 20 / n standard errors. At Re 40, the
#: largest bursts reach 5 with n = 10 and 3.6 with n = 30, and 100 snapshots from Re 50 give 9.
_SIGNIFICANT, _FEW = 4.5, 20
#: No file counts as more independent snapshots than this, so that a slight difference never adds
#: up to a refusal; and no snapshot as more standard deviations than this.
_ENOUGH, _CUT = 100, 2.5
#: A file may lean as far as any of this many stretches of the training readings does.
_STRETCHES = 8
#: The excess is measured as if with this much more noise, which is about what the mixture leaves
#: unexplained of the vorticity at Re 30. Without it, Re 30 and Re 50 stand out a tenth less.
_LATITUDE = 0.04
#: Two snapshots count as one by their correlation to this power: by half, at a correlation of 0.92.
_ALIKE = 8


def size_of(readings: Tensor) -> Tensor:
    """The rms of each snapshot."""
    return readings.square().mean((1, 2, 3)).sqrt()


def surprise(readings: Tensor, prediction: Prediction) -> Tensor:
    """Minus each reading's log density given the others, but for a constant; NaN if missing."""
    misses = ((readings - prediction.mean) / prediction.spread) ** 2
    return prediction.spread.log() + (_ERROR_FREEDOM + 1) / 2 * (misses / _ERROR_FREEDOM).log1p()


def _likeliest_noise(mixture: Mixture, flat: Tensor) -> tuple[float, float]:
    """The likeliest of `_LEVELS`, and how much it raises the mean log density."""
    density = torch.cat([mixture.density(batch, _LEVELS)[0] for batch in flat.split(BATCH)]).mean(0)
    return _LEVELS[density.argmax()].item(), (density.max() - density[0]).item()


@dataclass(frozen=True)
class Guard:
    """A model of the training readings, and the bounds that held-out readings kept.

    Args:
        mixture: The model.
        sizes: The smallest and the largest rms of a training snapshot.
        limits: For each of `CAUSES`, the measure beyond which a snapshot is unusual.
        surprises: The median and the bound of a snapshot's largest `surprise`.
        excess: The median and the spread of `Mixture.excess`; then, in those spreads, how far
            above and how far below the median its mean over a file may lie.
    """

    mixture: Mixture
    sizes: Tensor
    limits: Tensor
    surprises: Tensor
    excess: Tensor

    @classmethod
    def of(cls, part: Gaussian, sizes: Tensor) -> "Guard":
        """A guard from a Gaussian alone, with wide bounds in place of measured ones.

        They allow snapshots a quarter beyond `sizes`, that lie five times as far from the mean as
        is usual, or whose squared distance a mistake of `CAUSES` would divide by e. The rarity
        and the excess mean nothing until they have been measured, and are not judged.
        """
        small, large = sizes.double().clamp(min=1e-6).log().tolist()
        slack = math.log(_SLACK)
        limits = [large + slack, slack - small, *[1] * 4, math.log(5**2), *[math.inf] * 3]
        excess = torch.tensor([0, 1, _CUT, _CUT])
        return cls(Mixture.of(part), sizes, torch.tensor(limits), torch.tensor(_SURPRISES), excess)

    @classmethod
    def blank(cls, count: int) -> "Guard":
        """A guard that knows only that `count` readings are normalized."""
        zeros, one = torch.zeros(count).double(), torch.ones(()).double()
        return cls.of(Gaussian(zeros, zeros.expand(0, -1), zeros[:0], one, one), torch.ones(2))

    @classmethod
    def fit(cls, readings: Tensor, independent: int, task: Task | None = None) -> "Guard":
        """Learn from training readings, and set the bounds on the last quarter of them.

        Args:
            readings: `(snapshot, channels, y, x)`, normalized. Frames of one run, and symmetric
                copies of one field, should be next to each other. Snapshots with gaps are used too.
            independent: About how many of the snapshots differ. With few, there is one Gaussian
                and the bounds are wide.
            task: If it has a flow, the mixture shares the flow's symmetries.
        """
        generator = torch.Generator().manual_seed(0)
        readings = readings.detach().cpu().double()
        readings = readings.where(readings.isfinite(), readings.nanmean(0).nan_to_num())
        flat, length = readings.flatten(1), readings[0].numel()
        learn = flat[: len(flat) - min(_HELD_OUT, len(flat) // 4)]
        held = readings[min(len(learn), len(flat) - 1) :]
        rank = min(_RANK, 3 * length // 4, len(learn) // 2)
        distinct = min(len(flat), independent * (_COPIES if task and task.flow else 1))
        count = min(distinct // max(_PER_COMPONENT, 4 * length), _STORED // max(1, rank * length))
        mixture = Mixture.fit(learn, max(1, count), rank, task, generator)
        # Readings that a fit has not seen stray further from its axes than those that it has.
        floor = max(_likeliest_noise(mixture, held.flatten(1))[0], _ROUNDING) ** 2
        sizes = torch.stack(size_of(readings).aminmax())
        guard = replace(cls.of(mixture.parts[0], sizes), mixture=mixture.widened(floor))
        if len(held) < _FEWEST_HELD_OUT:
            return guard
        guard = guard._bounded(held, independent, generator)
        guard = replace(guard, mixture=mixture.refitted(flat).widened(floor))
        # The held-out quarter may lack the rarest events, so the bounds also take in the rest.
        seen = readings[:: 1 + len(flat) // _HELD_OUT]
        means = torch.stack([part.mean() for part in guard._scores(seen, 0.0).chunk(_STRETCHES)])
        guard.excess[2:] = torch.stack([means.max(), -means.min()]).clamp(min=0)
        measures = torch.cat([guard.measures(part, 0.0) for part in seen.split(BATCH)])
        extremes = measures.quantile(1 - _FALSE_ALARMS, dim=0)
        return replace(guard, limits=guard.limits.maximum(extremes))

    def elsewhere(self, part: Gaussian) -> "Guard":
        """The guard for other sensors in the same flow, whose readings follow `part`.

        Their rms may differ from that of the model's own sensors, and by more if they are few.
        """
        total = part.centre.square().sum() + part.variances.sum()
        total = total + part.rest * (len(part.centre) - len(part.axes))
        typical = (total / len(part.centre)).sqrt()
        # The rms of n normal readings has a relative deviation of 1 / √(2n); this allows four.
        reach = (self.sizes[1] / self.sizes[0].clamp(min=1e-6)).sqrt()
        reach = reach * math.exp(4 / math.sqrt(2 * len(part.centre)))
        return self.of(part, torch.stack([typical / reach, typical * reach]))

    def _bounded(self, held: Tensor, independent: int, generator: torch.Generator) -> "Guard":
        """Bounds a little beyond the extremes of held-out readings, without noise and with it."""
        measures, surprises = [], []
        for noise in (0.0, _HELD_OUT_NOISE / 2, _HELD_OUT_NOISE):
            noisy = held + noise * torch.randn(held.shape, generator=generator)
            measures.append(torch.cat([self.measures(part, noise) for part in noisy.split(BATCH)]))
            surprises.append(surprise(noisy, self.predict(noisy, noise)).flatten(1).amax(1))
        count = min(len(held), independent)

        def bound(values: Tensor, share: float) -> Tensor:
            """The quantile of an exponential tail that is fitted to the top few values."""
            top = max(share, min(0.5, 8 / count))
            start = values.quantile(1 - top, dim=0)
            slope = (values - start).clamp(min=0).mean(0) / top
            return start + slope * (math.log(top / share) + 40 / count)

        limits = torch.stack([bound(values, _FALSE_ALARMS) for values in measures]).amax(0) + 0.02
        limits[_SIZE] = limits[_SIZE].maximum(self.limits[_SIZE] - math.log(_SLACK / 1.05))
        limits[_MISTAKES] = limits[_MISTAKES].clamp(min=0.1)
        worst = max(bound(values, FALSE_SPIKES).item() for values in surprises)
        excess = self._excess(held, 0.0).mean
        low, middle, high = excess.quantile(torch.tensor([0.16, 0.5, 0.84]).double()).tolist()
        return replace(
            self,
            limits=limits,
            surprises=torch.tensor([surprises[-1].median().item(), worst]),
            excess=torch.tensor([middle, (high - low) / 2 + 1e-3, 0, 0]),
        )

    def predict(self, readings: Tensor, noise: float) -> Prediction:
        """Each reading, present or missing, from the snapshot's other readings."""
        flat = self.mixture.predict(readings.flatten(1).double(), noise)
        return Prediction(*(values.view(readings.shape) for values in flat))

    def _excess(self, readings: Tensor, noise: float) -> Prediction:
        level, batches = math.hypot(noise, _LATITUDE), readings.flatten(1).double().split(BATCH)
        parts = (self.mixture.excess(batch, level) for batch in batches)
        return Prediction(*map(torch.cat, zip(*parts, strict=True)))

    def _scores(self, readings: Tensor, noise: float) -> Tensor:
        """Each snapshot's excess, in the spreads that it has in the training flow."""
        middle, spread = self.excess[:2]
        return ((self._excess(readings, noise).mean - middle) / spread).clamp(-_CUT, _CUT)

    def measures(self, readings: Tensor, noise: float) -> Tensor:
        """`(snapshot, cause)` for readings with no gaps. Larger is less like the training readings.

        The mistakes are measured by how much undoing them raises the log density, times 2/n for
        n readings, which is about the log of the factor by which the squared distance falls.
        A pattern is judged by its distance, and by its rarity: minus the log density for each
        reading, in units of its own size. The excess is in its own standard errors.
        """
        readings, level = readings.double(), torch.tensor([noise]).double()
        flat = readings.flatten(1)
        density, distance = self.mixture.density(flat, level)
        swapped = readings.mT if readings.shape[-1] == readings.shape[-2] else readings
        # Scattered sensors are one row, whose order says nothing about x.
        mirrored = readings.flip(-1) if readings.shape[-2] > 1 else readings
        undone = swapped, -readings, mirrored, readings.flip(-2)
        gains = [self.mixture.density(other.flatten(1), level)[0] - density for other in undone]
        square, excess = (
            size_of(readings)[:, None] ** 2,
            torch.div(*self._excess(flat, noise))[:, None],
        )
        large, small = ((square - n**2).clamp(min=1e-12).log() / 2 for n in (noise, 0))
        mistakes = 2 * torch.cat(gains, 1) / flat.shape[1]
        # More noise than the held-out readings had lowers the density by this much at most.
        rarity = -density / flat.shape[1] - small - math.log(max(1, noise / _HELD_OUT_NOISE))
        return torch.cat([large, -small, mistakes, distance, rarity, excess, -excess], 1)

    def flags(self, readings: Tensor, noise: float = 0.0) -> Tensor:
        """Which bounds each snapshot passes, `(snapshot, cause)`."""
        return self.measures(readings, noise) > self.limits

    def independent(self, readings: Tensor) -> float:
        """About how many of the snapshots differ, up to 100. Close frames of a run count as one."""
        flat = readings.flatten(1)[:: 1 + len(readings) // BATCH].float()
        patterns = torch.nn.functional.normalize(flat - self.mixture.centres.mean(0))
        copies = (patterns @ patterns.T).clamp(min=0).pow(_ALIKE).sum(1)
        return min(_ENOUGH, (1 / copies.clamp(min=1)).sum().item())

    def noise(self, readings: Tensor) -> float:
        """The likeliest noise level of readings with no gaps; zero without clear evidence."""
        flat = readings.flatten(1).double()
        level, gain = _likeliest_noise(self.mixture, flat)
        # Student's t stretches the noise along with the flow, by the snapshot's distance.
        distance = self.mixture.density(flat, torch.tensor([level]).double())[1].median().item()
        level *= math.exp(distance / 2)
        needed = (_NOISE_GAIN + _GAIN_PER_LEVEL * level) * flat.shape[1]
        needed += _NOISE_EVIDENCE / self.independent(readings)
        return level if gain > needed and level > _FAINT else 0.0

    def objection(self, readings: Tensor, noise: float) -> str | None:
        """Why readings with no gaps are not the training flow's, or None if they may be.

        Either a quarter of the snapshots are unusual, or all of them together lean one way: they
        fit better with a mistake undone, or are too large or small for their pattern. Unlike their
        size, that excess is much the same in bursts as in calms, but follows the Reynolds number.
        """
        measures, count = self.measures(readings, noise), self.independent(readings)
        flags = measures > self.limits
        shares = flags.double().mean(0)
        if 4 * flags.any(1).sum() >= len(readings):
            likely = shares >= 0.8 * shares.max()
        else:
            score, lean = self._scores(readings, noise).mean(), torch.zeros_like(shares)
            lean[_MISTAKES] = measures[:, _MISTAKES].sign().mean(0)
            lean[_EXCESS] = torch.stack([score, -score]) - self.excess[2:]
            likely = lean * math.sqrt(count) > _SIGNIFICANT + _FEW / count
        if not likely.any():
            return None
        gains = measures[:, _MISTAKES].mean(0).where(likely[_MISTAKES], -math.inf)
        likely[_MISTAKES] &= gains == gains.max()
        return CAUSES[int(likely.int().argmax())]

    def arrays(self) -> dict[str, Tensor]:
        """What to store."""
        own = {name: getattr(self, name) for name in ("sizes", "limits", "surprises", "excess")}
        return self.mixture.arrays() | {name: value.float() for name, value in own.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Tensor]) -> "Guard":
        """The inverse of `arrays`. Versions 1 and 2 stored one Gaussian, and `bounds`."""
        if "bounds" not in arrays:
            own = (arrays[name] for name in ("sizes", "limits", "surprises", "excess"))
            return cls(Mixture.from_arrays(arrays), *own)
        stored = {name: arrays[name].double() for name in ("centre", "axes", "variances", "rest")}
        part = Gaussian(**stored, share=torch.ones(()))
        guard = cls.of(
            replace(part, variances=part.variances.clamp(min=part.rest)), arrays["sizes"]
        )
        swapped, negated, distance = arrays["bounds"][:3]
        guard.limits[[2, 3, _DISTANCE]] = torch.stack([swapped, negated, distance])
        # Their bounds were measured with this variance added.
        return replace(guard, mixture=guard.mixture.widened(0.01))
