import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from helpers import mean_error, relative

import simr
from simr import solver, spectral
from simr.data import frozen_test_set
from simr.data.simulation import Window
from simr.errors import SimrError
from simr.experiments import pinn
from simr.flow import Equation, Flow
from simr.inference.assimilation import Problem, tangent, windows
from simr.inference.first_guess import learned_guess
from simr.sensors import Domain, Sensors, Task


@cache
def record(frames, reynolds=40.0):
    """True vorticity modes, 0.25 apart."""
    start = frozen_test_set("re40").modes[3:4]
    return Window(frames + 2, 0.25, "accurate").unroll(Flow(reynolds), start)[0, 2:]


def fine(frames):
    return spectral.to_grid(record(17)[:frames], (128, 128)).numpy()


def assert_honest(estimates, fields, truth):
    ratios = np.array([relative(*pair) for pair in zip(fields, truth, strict=True)]) / estimates
    assert ratios.min() > 1 / 3 and ratios.max() < 3


def test_the_advection_matrix_is_the_equations_derivative():
    base = spectral.with_limit(record(17)[0], 14)
    disc, equation = tangent.Disc(6.5, base), Equation(Flow(), base)
    change = 0.1 * torch.randn(disc.size)
    plus, minus = (equation.explicit(base + sign * disc.modes(change)) for sign in (1, -1))
    assert relative(disc.advection(base) @ change, disc.vector(plus - minus) / 2) < 1e-4


@pytest.mark.parametrize("unknown", ["mode", "reynolds", "gap"])
def test_derivatives_match_a_nudged_run(unknown):
    states, nudge = spectral.with_limit(record(17)[:4], 21), 0.01
    disc = tangent.Disc(11.9, states[0])
    *_, last = tangent.derivatives(Flow(), disc, states, 0.25, 4.0)
    change = torch.zeros(disc.size + 2)
    change[{"mode": 1, "reynolds": -2, "gap": -1}[unknown]] = nudge

    def run(change):
        reynolds, gap = change[-2:].exp().tolist()
        start = states[0] + disc.modes(change[:-2])
        return disc.vector(
            solver.integrate(Equation(Flow(40 * reynolds), start), start, 0.75 * gap, 20)
        )

    # The modes outside the disc account for about a tenth.
    assert relative(last @ change, (run(change) - run(-change)) / 2) < 0.15


def test_a_long_record_with_gaps_and_unstated_noise(simr_command):
    truth, rng = fine(17), np.random.default_rng(0)
    readings = truth[:, ::16, ::16] + 0.02 * rng.normal(size=(17, 8, 8))
    readings[1:][rng.random((16, 8, 8)) < 0.1] = np.nan
    readings[9] = np.nan
    said = simr_command(
        "assimilate in.npy -o out.npy --reynolds 40 --gap 0.25", **{"in": readings[None]}
    )
    fields = np.load("out.npy")
    about = json.loads(Path("out.npy.json").read_text())
    assert fields.shape == (1, 17, 128, 128) and mean_error(fields[0, 6:], truth[6:]) < 0.008
    assert about["noise"] == pytest.approx(0.02, rel=0.2) and not about["outliers"]
    assert_honest(about["estimated_error"][0], fields[0], truth)
    assert f"frame by frame: {100 * about['estimated_error'][0][0]:.2g}%" in said


def test_scattered_velocity_and_an_unknown_reynolds_number(tmp_path):
    modes, rng = record(5, 33.0), np.random.default_rng(0)
    velocity = spectral.to_grid(spectral.velocity_modes(modes), (128, 128)).numpy()
    j, i = np.divmod(rng.choice(128**2, 80, replace=False), 128)
    rows = [
        (t / 4, a * np.pi / 64, b * np.pi / 64, *velocity[t, :, b, a])
        for t in range(5)
        for a, b in zip(i, j, strict=True)
    ]
    pd.DataFrame(rows, columns=list("txyuv")).to_csv(tmp_path / "a.csv", index=False)
    result = simr.assimilate(tmp_path / "a.csv", reynolds="auto")
    assert result.reynolds == pytest.approx([33], rel=0.02)
    assert relative(result.fields[-1], velocity[-1]) < 0.005
    assert_honest(result.errors, result.fields, velocity)


def test_cell_centres_on_a_domain_that_starts_at_minus_pi(tmp_path):
    truth = np.roll(fine(4), (64, 64), (1, 2))
    ticks = -np.pi + np.arange(128) * np.pi / 64
    places = {"time": np.arange(4) / 4, "y": ticks[4::8], "x": ticks[4::8]}
    xr.DataArray(truth[:, 4::8, 4::8], places, name="vorticity").to_netcdf(tmp_path / "a.nc")
    result = simr.assimilate(tmp_path / "a.nc", tmp_path / "b.nc", reynolds=40)
    with xr.open_dataset(tmp_path / "b.nc") as stored:
        assert relative(stored.x.values, ticks) < 1e-6 and relative(stored.y.values, ticks) < 1e-6
        assert relative(stored.vorticity.values[-1], truth[-1]) < 0.01
        assert json.loads(stored.attrs["estimated_error"]) == result.errors.tolist()


def test_a_spike_is_named_and_does_not_move_the_fit():
    readings = fine(5)[:, ::16, ::16].copy()
    readings[2, 3, 4] = np.nan
    without = simr.assimilate(readings, reynolds=40, gap=0.25)
    readings[2, 3, 4] = 30
    result = simr.assimilate(readings, reynolds=40, gap=0.25)
    assert result.outliers == [(0, 2, 28)] and "frame 2, sensor 28" in result.summary()
    assert relative(result.fields, without.fields) < 0.2 * relative(without.fields, fine(5))


def flawed(case):
    truth = fine(5)
    readings, noise = truth[:, ::16, ::16], np.random.default_rng(0).normal(size=(5, 8, 8))
    line = np.stack([np.arange(32) * np.pi / 16, np.full(32, np.pi / 4)], 1)
    return {
        "line": (truth[:, 16, ::4], {"positions": line}),
        "transposed": (readings.transpose(0, 2, 1), {"noise": 2.0}),
        "gap": (readings, {"gap": 0.3}),
        "reynolds": (fine(9)[:, ::16, ::16], {"reynolds": 50}),
        "noise": (truth[:, ::8, ::8] + 0.2 * np.tile(noise, (1, 2, 2)), {"noise": 0.01}),
    }[case]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("line", "do not determine the field"),
        ("transposed", "order of x and y"),
        ("gap", r"contradict --gap 0.3, and point to about 0.2[456]"),
        ("reynolds", "contradict --reynolds 50"),
        ("noise", r"give --noise 0.[12]"),
    ],
)
def test_a_wrong_fit_is_an_error_and_leaves_no_file(case, cause, tmp_path):
    readings, options = flawed(case)
    with pytest.raises(SimrError, match=cause):
        simr.assimilate(readings, tmp_path / "a.npy", **{"reynolds": 40, "gap": 0.25} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((8, 8), {}, "one snapshot"),
        ((2, 8, 8), {}, "3 frames"),
        ((5, 8, 8), {"gap": None}, "--gap"),
        ((5, 8, 8), {"gap": -1}, "positive"),
        ((5, 8, 8), {"size": 10**9}, "--size"),
        ((5, 8, 8), {"wavenumber": 10**9}, "--wavenumber 12"),
        ((5, 20), {"positions": np.ones((19, 2))}, "has 19"),
        ((5, 20), {"positions": np.arange(40.0).reshape(20, 2)}, "2π long"),
    ],
)
def test_bad_records_are_refused(shape, options, cause):
    with pytest.raises(SimrError, match=cause):
        simr.assimilate(np.ones(shape), **{"reynolds": 40, "gap": 0.25} | options)


@pytest.mark.parametrize(
    ("factor", "cause"), [(0, "as NaN"), (1e30, "usual.*units"), (1e-6, "usual.*units")]
)
def test_readings_of_an_absurd_size_are_refused(factor, cause):
    with pytest.raises(SimrError, match=cause):
        simr.assimilate(factor * fine(3)[:, ::16, ::16], reynolds=40, gap=0.25)


def test_the_guess_comes_from_a_model_of_the_same_flow():
    def guess(reynolds):
        task = Task(Domain((8, 8)), Sensors("vorticity"), Flow(reynolds))
        readings = torch.from_numpy(fine(1)[:, ::16, ::16]).flatten(1)
        return learned_guess(Problem(task, 0.25), torch.device("cpu"))(readings, 0.0)

    assert relative(guess(40.0).modes, spectral.with_limit(record(17)[0], 23)) < 0.1
    assert guess(41.0) is None


def test_windows_overlap_and_stay_small():
    def starts(frames, gap, side):
        task = Task(Domain((side, side)), Sensors("vorticity"), Flow())
        return windows.window_starts(Problem(task, gap), frames)

    assert starts(13, 0.25, 8) == [0]
    assert starts(27, 0.25, 8) == [0, 6, 12, 14]
    assert starts(33, 1e-6, 64) == [0, 8, 16]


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
