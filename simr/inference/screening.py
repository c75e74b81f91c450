"""Finding the noise and the faults in readings, and predicting those that are missing."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from simr.inference.guard import FALSE_SPIKES, Guard, surprise
from simr.inference.mixture import Prediction
from simr.models import Model

#: How many of a file's snapshots decide its noise, its faulty sensors and whether it is refused.
SAMPLE = 256
#: Normalized readings are cut off here, which keeps a wild one's square finite in float32.
_WILD = 1e3
#: At most one reading in this many is taken for a spike, and at most this many in a snapshot.
_SOUND, _MOST_SPIKES = 8, 16
#: A sensor is faulty if this share of its readings are spikes, and at least this many.
_FAULTY_SHARE, _FAULTY_COUNT = 0.25, 4
#: A sensor is stuck if it never changes, while its prediction varies by this share of the rms.
_STUCK = 0.02
#: Where spikes are common, the bound falls until this share of those found may be false.
#: With one in each validation snapshot at Re 40, that gave the lowest error.
_FALSE_SHARE = 0.015
#: More noise than this share of the rms is far likelier to be another flow. No shipped network
#: is trained for over 0.2.
_MOST_NOISE = 0.35


class Screened(NamedTuple):
    """Snapshots `(snapshot, channels, y, x)` in the readings' units, after screening."""

    #: With NaN for each reading that is missing or left out.
    readings: Tensor
    #: With each of those predicted from the others.
    filled: Tensor
    #: The standard deviation of those predictions, and zero elsewhere.
    spread: Tensor
    spikes: Tensor


@dataclass(frozen=True)
class Screen:
    """What a sample of a file's snapshots says about the file, and the cleaning of each snapshot.

    Args:
        guard: The model of the training readings.
        mean: With `scale`, the network's normalization.
        level: The noise, as a share of `scale`.
        faulty: The sensors that are left out throughout, `(channels, y, x)`.
        bound: The `surprise` beyond which a reading is a spike.
        objection: Why the readings are not the training flow's, if they are not.
    """

    guard: Guard
    mean: Tensor
    scale: float
    level: float
    faulty: Tensor
    bound: float
    objection: str | None = None

    @classmethod
    def survey(
        cls, network: Model, guard: Guard, sample: Tensor, noise: float | None, check: bool = True
    ) -> "Screen":
        """Find the faulty sensors and the noise, and then judge what is left of the readings.

        Args:
            network: It gives the normalization.
            guard: The network's guard.
            sample: Snapshots `(snapshot, channels, y, x)`, with NaN where a reading is missing.
            noise: The noise's standard deviation in the readings' units, or None to estimate it.
            check: Without it, no reading is left out. Readings that would be refused are then
                taken to have no noise, since all that is strange in them would pass for noise.
        """
        scale, none = network.scale.item(), torch.zeros(sample.shape[1:], dtype=torch.bool)
        median, bound = guard.surprises.tolist()
        screen = cls(guard, network.mean.cpu(), scale, (noise or 0) / scale, none, math.inf)
        sample = screen._normalized(sample[~_blind(sample)])
        if not len(sample):
            return replace(screen, objection="over half of every snapshot's readings are missing")
        screen = replace(screen, faulty=_stuck(guard, sample, screen.level) if check else none)
        whole = screen._whole(sample)[0]
        # Spikes pass for noise and noise hides spikes, so each is found with the other known.
        for _ in range(2):
            level = guard.noise(whole) if noise is None else screen.level
            screen = replace(screen, level=level, bound=bound if check else math.inf)
            whole, spikes = screen._whole(sample)
            faulty = spikes.sum(0) >= max(_FAULTY_COUNT, _FAULTY_SHARE * len(sample))
            screen = replace(screen, faulty=screen.faulty | faulty)
            if not (level or spikes.any()):
                break
        level = guard.noise(whole) if noise is None else screen.level
        objection = guard.objection(whole, level)
        if noise is None and level > _MOST_NOISE and not objection:
            objection = (
                f"it would take noise of {level * scale:.2g} to explain their pattern; if they "
                "have that much, give --noise, and for another flow or domain use simr train"
            )
        # The largest surprise of a sound snapshot has an exponential tail.
        rate = ((spikes & ~screen.faulty).flatten(1).any(1).sum().item() - 1) / len(sample)
        more = math.log(max(1, _FALSE_SHARE * rate / FALSE_SPIKES)) / math.log(0.5 / FALSE_SPIKES)
        return replace(
            screen,
            level=0.0 if objection and noise is None else level,
            bound=screen.bound - more * (bound - median),
            objection=objection,
        )

    @property
    def noise(self) -> float:
        """The noise's standard deviation, in the readings' units."""
        return self.level * self.scale

    def _normalized(self, readings: Tensor) -> Tensor:
        return ((readings.double() - self.mean) / self.scale).clamp(-_WILD, _WILD)

    def _despiked(self, readings: Tensor) -> tuple[Tensor, Prediction, Tensor]:
        """Normalized readings with NaN for all that are left out, their prediction, and the spikes.

        Spikes hide each other. So suspects are set aside one by one, and those return that the
        remaining readings explain, as in Rosner's (1983) test for many outliers.
        """
        readings = readings.masked_fill(self.faulty, math.nan)
        kept, rows = readings.clone(), torch.arange(len(readings))
        prediction = self.guard.predict(kept, self.level)

        def surprises(values: Tensor, rows: Tensor) -> Tensor:
            own = Prediction(prediction.mean[rows], prediction.spread[rows])
            return surprise(values[rows], own).nan_to_num(-math.inf)

        def update(rows: Tensor) -> None:
            prediction.mean[rows], prediction.spread[rows] = self.guard.predict(
                kept[rows], self.level
            )

        suspect = (self.bound + self.guard.surprises[0]) / 2
        for _ in range(min(_MOST_SPIKES, max(1, self.faulty.numel() // _SOUND))):
            worst, place = surprises(kept, rows).flatten(1).max(1)
            rows, place = rows[worst > suspect], place[worst > suspect]
            kept.view(len(kept), -1)[rows, place] = math.nan
            update(rows)
        aside = kept.isnan() & readings.isfinite()
        spikes = aside & (surprises(readings, torch.arange(len(readings))) > self.bound)
        kept = readings.masked_fill(spikes, math.nan)
        update((aside != spikes).flatten(1).any(1).nonzero()[:, 0])
        return kept, prediction, spikes

    def _whole(self, readings: Tensor) -> tuple[Tensor, Tensor]:
        """Normalized readings whose gaps hold a prediction with the noise; and the spikes."""
        kept, prediction, spikes = self._despiked(readings)
        noise = self.level * torch.randn(kept.shape, generator=Generator().manual_seed(0))
        return kept.where(kept.isfinite(), prediction.mean + noise), spikes

    def __call__(self, readings: Tensor) -> Screened:
        """Leave out the faulty sensors and the spikes, and predict what is then missing."""
        kept, prediction, spikes = self._despiked(self._normalized(readings).contiguous())
        gaps = kept.isnan()
        return Screened(
            readings.masked_fill(gaps, math.nan),
            readings.where(~gaps, (prediction.mean * self.scale + self.mean).to(readings)),
            (gaps * prediction.spread * self.scale).to(readings),
            spikes,
        )

    def unusual(self, screened: Screened) -> Tensor:
        """Which snapshots are unlike the training flow's, or have too few readings to tell."""
        flags = self.guard.flags(self._normalized(screened.filled), self.level)
        return flags.any(1) | _blind(screened.readings)


def _blind(readings: Tensor) -> Tensor:
    """Which snapshots lack over half of the readings that the others have."""
    present = readings.isfinite().flatten(1)
    return 2 * present.sum(1) <= present.any(0).sum()


def _stuck(guard: Guard, readings: Tensor, level: float) -> Tensor:
    """The sensors that never change though they should, unless those are half of all."""
    same = (readings - readings.nanmedian(0).values).nan_to_num().eq(0).all(0)
    same &= readings.isfinite().sum(0) >= 2
    if 2 * same.sum() >= same.numel() or not same.any():
        return torch.zeros_like(same)
    return same & (guard.predict(readings.masked_fill(same, math.nan), level).mean.std(0) > _STUCK)
