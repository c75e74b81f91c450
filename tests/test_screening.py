"""Bad sensors, unstated noise, other flows and stated coordinates in `simr reconstruct`."""

import math
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import mean_error, relative
from scipy.stats import multivariate_t

import simr
from simr import solver, spectral
from simr.data import frozen_test_set
from simr.errors import SimrError
from simr.experiments.faults import fault_costs
from simr.experiments.presets import RE34, RE40
from simr.flow import Equation, Flow, apply_symmetry
from simr.inference import mixture, trained
from simr.inference.guard import Guard
from simr.inference.mixture import Gaussian, Mixture
from simr.inference.screening import Screen
from simr.inference.trained import TrainedModel

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
OLD = Path(__file__).parent / "data"


def run(readings, model="re40-sensornet", **options):
    """The fields, and all warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fields = simr.reconstruct(readings, model=model, **options)
    return fields, "\n".join(str(warning.message) for warning in caught)


def survey(readings, name="re40-sensornet"):
    model = TrainedModel.load(name)
    return Screen.survey(model.network, model.guard, readings, None)


@pytest.fixture(params=["re40-sensornet", "re34-sensornet"])
def case(request, vorticity, velocity):
    """A model's name, 16 fields of its flow, and their readings."""
    if request.param.startswith("re40"):
        return request.param, vorticity[:16], vorticity[:16, ::16, ::16].copy()
    return request.param, velocity[:16], velocity[:16, :, 7::15, 7::15].copy()


@pytest.mark.parametrize("missing", [[], [1, 4]])
def test_leave_one_out_is_the_conditional_distribution(missing):
    data = torch.randn(50, 7).double() @ torch.randn(7, 7).double()
    part, reading = Gaussian.fit(data, torch.ones(50).double(), 4), data[0].clone()
    covariance = (part.axes.T * (part.variances - part.rest)) @ part.axes
    covariance += (part.rest + 0.3**2) * torch.eye(7)
    reading[missing] = math.nan
    density, mean, variance = (x[0] for x in part.leave_one_out(reading[None], 0.3))
    offsets = []
    for j in range(7):
        rest = [i for i in range(7) if i != j and i not in missing]
        block, offset = covariance[rest][:, rest], (reading - part.centre)[rest]
        gain = torch.linalg.solve(block, covariance[rest, j])
        stretch = (6 + offset @ torch.linalg.solve(block, offset)) / (6 + len(rest))
        assert mean[j].item() == pytest.approx(float(part.centre[j] + gain @ offset))
        assert variance[j].item() == pytest.approx(
            float(stretch * (covariance[j, j] - gain @ covariance[rest, j])), rel=1e-5
        )
        if j not in missing:
            offsets.append(density[j].item() - multivariate_t(shape=block, df=6).logpdf(offset))
    assert np.ptp(offsets) < 1e-5


@pytest.mark.parametrize(("task", "count"), [(RE40, 128), (RE34, 20)])
def test_the_sensors_symmetries_are_the_flows(task, count):
    modes = frozen_test_set("re40").modes[:1, None]
    order, signs = mixture.symmetries(task, task.channels * math.prod(task.coarse))
    steps = torch.arange(task.coarse[1]) * 2 * math.pi / task.coarse[1]
    shifts = torch.cat([steps, steps + 2 * task.positions[0, 0].item()])
    shift, glide, turn = torch.cartesian_prod(shifts, torch.arange(8.0), torch.arange(2.0)).T
    copies = apply_symmetry(task.flow, modes[0].expand(len(shift), -1, -1), shift, glide, turn > 0)
    own, copies = (task.operator(m)(m).flatten(1).double() for m in (modes[0], copies))
    assert len(order.unique(dim=0)) == count
    assert torch.cdist(signs * own[0, order], copies).amin(1).max() < 1e-3 * own.norm()


def test_a_mixture_finds_clusters_that_one_gaussian_cannot():
    # Two lines, on which the last reading is the first, or minus the first.
    first, side = torch.randn(2000, 1).double(), torch.randn(2000, 1).sign().double()
    data = torch.cat([first, 5 * side.expand(-1, 4), side * first], 1) + 0.01 * torch.randn(2000, 6)
    errors = []
    for count in (1, 6):
        fitted = Mixture.fit(data[:1500], count, 4, None, torch.Generator().manual_seed(0))
        fitted = Mixture.from_arrays(fitted.arrays())
        errors.append((fitted.predict(data[1500:], 0.0).mean - data[1500:])[:, -1].abs().median())
    assert errors[0] > 0.5 and errors[1] < 0.03


@pytest.mark.parametrize("fault", ["infinite", "dead", "spike", "wild"])
def test_a_bad_sensor_is_named_and_costs_little(fault, case):
    name, fields, readings = case
    clean, said = run(readings, name)
    assert "left out" not in said and "noise" not in said
    values = {"infinite": np.inf, "dead": 0, "wild": 1e30}
    sensor = readings.reshape(16, -1, *readings.shape[-2:])[:, -1, 2, 5]
    if fault == "spike":
        sensor[:] += 3 * readings.std() * (-1) ** np.arange(16)
    else:
        sensor[slice(3, 4) if fault == "wild" else slice(None)] = values[fault]
    result, said = run(readings, name)
    assert mean_error(result, fields) < 1.3 * mean_error(clean, fields)
    assert ("row 2, column 5" in said) == (fault != "infinite")
    assert ("in snapshot 3" in said) == (fault == "wild") and "noise" not in said


def test_several_spikes_in_a_lone_snapshot_and_fill_gaps(case):
    name, fields, readings = case
    spoiled, gaps = readings[0].copy(), readings[0].copy()
    spoiled.flat[[3, 20, 45]], gaps.flat[[3, 20, 45]] = 20 * readings.std(), np.nan
    result, said = run(spoiled, name)
    assert "3 spike(s)" in said and relative(result, run(gaps, name)[0]) < 1e-5
    assert relative(result, run(gaps, name, layout=simr.Layout(fill_gaps=True))[0]) < 1e-5
    assert relative(run(spoiled, name, check=False)[0], fields[0]) > 1


def test_noise_is_estimated_and_stated(case, tmp_path):
    name, fields, readings = case
    sigma = 0.1 * TrainedModel.load(name).network.scale.item()
    readings += sigma * np.random.default_rng(0).standard_normal(readings.shape, np.float32)
    assert "as estimated" in run(readings, name, output=tmp_path / "a.nc")[1]
    result = xr.load_dataset(tmp_path / "a.nc")
    assert result.noise == pytest.approx(sigma, rel=0.25)
    assert result.model == name + "-noisy" * name.startswith("re34")
    error = mean_error(result.to_dataarray().values[0], fields)
    assert error < 1.03 * mean_error(run(readings, name, noise=sigma)[0], fields)
    assert error < 0.97 * mean_error(run(readings, name, noise=0, check=False)[0], fields)


def test_members_cover_the_truth_under_unstated_noise_and_at_gaps(vorticity):
    truth, readings = vorticity[:24, ::4, ::4], vorticity[:24, ::16, ::16].copy()
    noisy = readings + 0.15 * np.random.default_rng(0).standard_normal(readings.shape)
    readings[:, [1, 3, 6], [2, 7, 4]] = np.nan
    gaps = (slice(None), [4, 12, 24], [8, 28, 16])
    for given, where in ((noisy, ...), (readings, gaps)):
        members = run(given, members=19, size=32)[0]
        # The range of 19 members holds a twentieth draw nine times in ten.
        inside = (members.min(0) <= truth) & (truth <= members.max(0))
        assert 0.8 < inside[where].mean() < 0.97


def test_the_model_for_re_1000_takes_new_sensors_and_refuses_re_40(vorticity):
    truth = spectral.to_grid(frozen_test_set("re1000").modes[:3], (256, 256)).numpy()
    y, x = np.divmod(np.random.default_rng(0).choice(256**2, 1500, replace=False), 256)
    options = {"model": "re1000-probenet", "positions": np.stack([x, y], 1) * np.pi / 128}
    with warnings.catch_warnings(action="ignore"):  # A reading on a filament may pass for a spike.
        assert mean_error(simr.reconstruct(truth[:, y, x], **options), truth) < 0.22
    with pytest.raises(simr.SimrError, match="unlike those"):
        simr.reconstruct(vorticity[:8, y // 2, x // 2], **options)


@pytest.mark.parametrize("name", sorted({*trained.shipped_models()} - {"re1000-probenet"}))
def test_shipped_models_accept_their_own_flow_and_no_other(name, vorticity, velocity):
    task = trained.task_of(name)
    fields = torch.from_numpy(velocity if task.channels == 2 else vorticity[:100, None])
    readings, count = task.observe(fields), task.coarse[0]
    screen = survey(readings, name)
    screened = screen(readings)
    assert not (screen.objection or screen.noise or screen.faulty.any())
    assert (screen.unusual(screened) | screened.spikes.flatten(1).any(1)).sum() <= 2
    wrong = {
        "units": 30 * readings[:8],
        "swapped": readings[:8].mT,
        "signs": -readings[:8],
        "mirrored in x": readings[:8].flip(-1),
        "": fields[:8, ..., : 8 * count : 8, : 8 * count : 8],
    }
    for cause, bad in wrong.items():
        assert cause in survey(bad, name).objection


@pytest.mark.parametrize(("reynolds", "cause"), [(30, "lower Reynolds"), (50, "higher Reynolds")])
def test_a_nearby_reynolds_number_is_refused(reynolds, cause):
    modes = spectral.with_limit(frozen_test_set("re40").modes[:100], 14)
    modes = solver.integrate(Equation(Flow(reynolds), modes), modes, 30, 450)
    readings = RE40.observe(RE40.fields(modes, (32, 32)))[:, 0]
    with pytest.raises(SimrError, match=cause):
        simr.reconstruct(readings, model="re40-sensornet")
    assert run(readings[:1], check=False)[0].shape == (1, 128, 128)


def test_runs_through_the_calmest_and_the_wildest_snapshot_are_accepted():
    modes = spectral.with_limit(frozen_test_set("re40").modes, 19)
    size = spectral.mean_square(modes)
    frames = [modes[torch.stack([size.argmin(), size.argmax()])]]
    equation = Equation(RE40.flow, modes)
    for _ in range(59):
        frames.append(solver.integrate(equation, frames[-1], 0.25, 8))
    for readings in RE40.observe(RE40.fields(torch.stack(frames, 1), (40, 40))):
        screen = survey(readings)
        assert not (screen.objection or screen.noise or screen.faulty.any())


def test_odd_and_empty_snapshots_among_many_are_named(vorticity):
    readings = vorticity[:20, ::16, ::16].copy()
    readings[13], readings[4], readings[17] = readings[13].T.copy(), np.nan, 0
    fields, said = run(readings, size=8)
    assert "3 of 20 snapshots (4; 13; 17)" in said
    assert np.array_equal(np.isnan(fields).any((1, 2)), np.arange(20) == 4)


def offset_readings(task, dy, dx):
    """Readings with coordinates, and the truth on the grid that lies to them as the task's does."""
    modes = frozen_test_set("re34" if task.channels == 2 else "re40").modes[:6]
    ky, kx = spectral.wavenumbers(modes)
    fields = task.fields(modes * torch.exp(1j * (ky * dy + kx * dx)))
    x, y = task.positions.T.unflatten(1, task.coarse).numpy()
    dims = ("sample", *["component"] * (task.channels - 1), "y", "x")
    readings = task.observe(fields).squeeze(1).numpy().copy()
    return xr.DataArray(readings, {"y": y[:, 0] + dy, "x": x[0] + dx}, dims), fields.squeeze(1)


@pytest.mark.parametrize(
    ("name", "dy"),
    [
        ("re40-sensornet", -3 * math.pi / 4),
        ("re40-sensornet", math.pi / 4 + math.pi / 128),
        ("re34-sensornet", math.pi / 4),
        ("re34-sensornet", math.pi / 150),
        ("re34-sensornet", -2.0),
    ],
)
def test_stated_offsets_count(name, dy, tmp_path):
    task = trained.task_of(name)
    readings, truth = offset_readings(task, 0, 0.3)
    usual = mean_error(run(readings, name)[0], truth)
    readings, truth = offset_readings(task, dy, 0.3)
    run(readings, name, output=tmp_path / "a.nc")
    result = xr.load_dataset(tmp_path / "a.nc")
    assert (result.y[0], result.x[0]) == pytest.approx((dy, 0.3))
    assert mean_error(result.to_dataarray().values[0], truth) < 1.6 * usual
    readings[..., 1, 2] = 0
    assert "row 1, column 2" in run(readings, name)[1]


def test_an_offset_out_of_reach_is_named():
    with pytest.raises(SimrError, match=r"y = 0\.3927.*forcing.*takes any"):
        simr.reconstruct(offset_readings(RE40, math.pi / 8, 0)[0], model="re40-sensornet")


@pytest.mark.parametrize("version", [1, 2])
def test_old_models_still_reconstruct_and_check(version, vorticity):
    folder, readings = OLD / f"version-{version}/sensornet", vorticity[:8, ::32, ::32].copy()
    readings[0, 1, 1] = np.nan
    assert np.isfinite(run(readings, folder, check=False)[0]).all()
    if version == 2:
        with pytest.raises(SimrError, match="units"):
            simr.reconstruct(30 * readings, model=folder)


def test_a_twin_for_noise_is_found_by_its_card(monkeypatch, tmp_path):
    for old, new in {"re34-sensornet": "a", "re34-sensornet-noisy": "b", "re34-picnn": "c"}.items():
        (tmp_path / new).mkdir()
        shutil.copy(trained.SHIPPED / old / trained.CARD, tmp_path / new)
    monkeypatch.setattr(trained, "SHIPPED", tmp_path)
    chosen = [trained.suited_to(name, level) for name in "abc" for level in (0.005, 0.2)]
    assert chosen == [*"abbbcc"]


def travelling_waves(count):
    """Smooth fields of low rank on an open 24×32 grid."""
    y, x = np.meshgrid(np.linspace(0, 1, 24), np.linspace(0, 1, 32), indexing="ij")
    shapes = np.stack(
        [np.cos(3 * k * x + k) * np.sin(2 * j * y + j) for k in range(4) for j in (1, 2)]
    )
    weights = np.random.default_rng(0).standard_normal((count, 8))
    return np.tensordot(weights, shapes, 1) + 3 * y + x**2


def test_a_users_pod_model_takes_scattered_and_bad_sensors(simr_command):
    fields, rng = travelling_waves(260), np.random.default_rng(1)
    fine, truth = fields[:240], fields[240:]
    own, other = (rng.choice(24 * 32, count, replace=False) for count in (40, 60))
    for name, cells in (("own", own), ("other", other)):
        np.savetxt(f"{name}.txt", np.stack([cells % 32, cells // 32], 1))
    simr_command("train fine.npy -o pod --model pod --positions own.txt", fine=fine)
    for cells, option in ((own, ""), (other, "--positions other.txt")):
        readings = truth.reshape(20, -1)[:, cells]
        readings[:, 7], readings[2, 9], readings[5, 11] = 0, np.nan, 40
        line = f"reconstruct r.npy -o out.npy --model pod --figure a.png {option}"
        with pytest.warns(UserWarning) as caught:
            assert "assumed no noise" in simr_command(line, r=readings)
        said = [str(warning.message) for warning in caught]
        assert "sensor 7" in said[0] and "sensor 11 in snapshot 5" in said[1] and len(said) == 2
        assert mean_error(np.load("out.npy"), truth) < 0.01
    assert "units" in simr_command(line, fails=True, r=100 * truth.reshape(20, -1)[:, other])
    assert "takes any" in simr_command(line.replace("pod", "re40-fno"), fails=True)


@pytest.mark.parametrize("count", [1, 3, 30])
def test_a_guard_from_few_snapshots_accepts_more_of_them(count):
    readings = torch.from_numpy(travelling_waves(count + 100))[:, None, ::4, ::4] / 2
    guard = Guard.from_arrays(Guard.fit(readings[:count], count).arrays())
    assert not any(array.isnan().any() for array in guard.arrays().values())
    assert guard.objection(readings[:count], 0.0) is None
    assert count < 30 or guard.objection(readings[count:], 0.0) is None


def test_fault_costs(vorticity):
    truth = torch.from_numpy(vorticity[:4, None, ::4, ::4])
    costs = fault_costs(
        TrainedModel.load("re40-sensornet"), "re40-sensornet", truth, {"big": 3 * truth}
    )
    assert costs["clean/error"] == pytest.approx(costs["clean/unchecked"], abs=1e-6)
    assert costs["spike/error"].mean() < 0.5 * costs["spike/unchecked"].mean()
    assert costs["dead/caught"].all() and not costs["clean/caught"].any()
    assert costs["big/refused"].all() and costs["mirrored/error"].isnan().all()
