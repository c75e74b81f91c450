import numpy as np
import pandas as pd
import pytest
import torch
from helpers import mean_error, relative

import simr
from simr import spectral
from simr.data import frozen_test_set
from simr.data.simulation import Window
from simr.errors import SimrError
from simr.experiments import pinn
from simr.flow import Flow
from simr.inference import assimilation


def record(frames, reynolds=40.0):
    """True vorticity modes, 0.25 apart."""
    return Window(frames + 2, 0.25, "accurate").unroll(
        Flow(reynolds), frozen_test_set("re40").modes[3:4]
    )[0, 2:]


def test_a_long_noisy_record_with_gaps(simr_command, device):
    truth, rng = spectral.to_grid(record(17), (128, 128)).numpy(), np.random.default_rng(0)
    readings = truth[:, ::16, ::16] + 0.02 * rng.normal(size=(17, 8, 8))
    readings[1:][rng.random((16, 8, 8)) < 0.1] = np.nan
    readings[9] = np.nan
    line = f"assimilate in.npy -o out.npy --reynolds 40 --gap 0.25 --noise 0.02 --device {device}"
    simr_command(line, **{"in": readings[None]})
    assert np.load("out.npy").shape == (1, 17, 128, 128)
    assert mean_error(np.load("out.npy")[0, 6:], truth[6:]) < 0.015


def test_scattered_velocity_and_an_unknown_reynolds_number(tmp_path):
    modes, rng = record(7, 33.0), np.random.default_rng(0)
    velocity = spectral.to_grid(spectral.velocity_modes(modes), (128, 128)).numpy()
    j, i = np.divmod(rng.choice(128**2, 80, replace=False), 128)
    rows = [
        (t / 4, a * np.pi / 64, b * np.pi / 64, *velocity[t, :, b, a])
        for t in range(7)
        for a, b in zip(i, j, strict=True)
    ]
    pd.DataFrame(rows, columns=list("txyuv")).to_csv(tmp_path / "a.csv", index=False)
    result = simr.assimilate(tmp_path / "a.csv", reynolds="auto")
    assert result.reynolds == pytest.approx([33], rel=0.02)
    assert relative(result.fields[-1], velocity[-1]) < 0.005


@pytest.mark.parametrize("case", ["backwards", "too few sensors"])
def test_a_failed_fit_is_an_error_and_leaves_no_file(case, tmp_path):
    truth = spectral.to_grid(record(7), (128, 128)).numpy()
    readings = truth[::-1, ::16, ::16] if case == "backwards" else truth[:, 5::48, 5::48]
    with pytest.raises(SimrError, match="held-out sensors"):
        simr.assimilate(readings, tmp_path / "a.npy", reynolds=40, gap=0.25)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((8, 8), {"gap": 0.25}, "one snapshot"),
        ((2, 8, 8), {"gap": 0.25}, "3 frames"),
        ((5, 8, 8), {}, "--gap"),
        ((5, 8, 8), {"gap": -1}, "positive"),
        ((5, 20), {"gap": 0.25, "positions": np.ones((19, 2))}, "20 rows"),
    ],
)
def test_bad_records_are_refused(shape, options, cause):
    with pytest.raises(SimrError, match=cause):
        simr.assimilate(np.ones(shape), reynolds=40, **options)


def test_windows_overlap_and_grow_in_number_with_the_record():
    assert assimilation.window_starts(13, 0.25) == [0]
    assert assimilation.window_starts(27, 0.25) == [0, 6, 12, 14]


def test_the_pinns_residuals_match_the_two_mode_case():
    def exact(points):
        x, y, t = points.T
        return torch.stack([-x.cos() - (2 * y).cos() / 4, x.cos() + (2 * y).cos() + 2 * t], 1)

    points = torch.rand(20, 3).double()
    x, y, t = points.T.clone()
    transport, poisson = pinn.residuals(exact, Flow(10.0), points)
    expected = (
        2 - 1.5 * x.sin() * (2 * y).sin() + 0.1 * x.cos() + 0.4 * (2 * y).cos() + 4 * (4 * y).cos()
    )
    assert relative(transport, expected) < 1e-12 and relative(poisson, -2 * t) < 1e-12
