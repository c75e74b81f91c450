import math

import numpy as np
import pytest
import torch
from helpers import mesh, relative

from simr import metrics, models
from simr.data import SimulatedFields, frozen_test_set
from simr.experiments.presets import RE40
from simr.sensors import Domain, Sensors, Task
from simr.sensors.kriging import kriging
from simr.sensors.priors import Pod, Stationary
from simr.training.fit import Phase, fit
from simr.training.supervised import Scatter, Supervised


@pytest.mark.parametrize("kind", ["stationary", "few modes", "many modes"])
def test_the_mean_and_the_error_follow_the_textbook_formulas(kind):
    task = Task(Domain((6, 8)), Sensors("velocity"))
    chosen = torch.randperm(48)[:5]
    prior = (
        Stationary(2, (6, 8)) if kind == "stationary" else Pod(2, (6, 8), 20 if "y" in kind else 4)
    )
    prior.learn([torch.randn(30, 2, 6, 8).cumsum(-1)])
    patterns = prior.synthesize(torch.eye(len(prior))).flatten(1).double().numpy()
    covariance, present = patterns.T @ patterns, torch.arange(10) != 3
    seen = torch.cat([chosen, 48 + chosen])[present].numpy()
    own, readings = kriging(prior, task.at(task.positions[chosen]), present), torch.randn(2, 9)
    gains = [
        np.linalg.solve(covariance[seen][:, seen] + noise**2 * np.eye(9), covariance[seen])
        for noise in (0.5, 2.0)
    ]
    for field, row, gain in zip(
        own.mean(readings, torch.tensor([0.5, 2])), readings, gains, strict=True
    ):
        assert relative(field.flatten(), row.numpy() @ gain) < 1e-3
    errors = own.error(torch.full([20_000], 0.5), torch.Generator().manual_seed(0)).flatten(1)
    assert relative(errors.T.cov(), covariance - covariance[:, seen] @ gains[0]) < 0.08


def test_the_nearest_sensor_wraps_around_and_skips_a_missing_reading():
    task = Task(Domain((4, 8), (4.0, 8.0)), Sensors("vorticity"))
    model = models.build("nearest", task).at(torch.tensor([[0.2, 0], [3.4, 0], [5, 0]]))
    field = model(torch.tensor([1.0, 2, math.nan]).view(1, 1, 1, 3))
    assert field[0, 0, 0].tolist() == [1, 1, 2, 2, 2, 2, 1, 1]


def test_pod_is_ridge_regression_on_the_readings_that_are_present():
    task = Task(Domain((7, 9), periodic=False), Sensors("velocity", 3, 1))
    fields, model = 1 + torch.randn(30, 2, 7, 9), models.build("pod", task, rank=30)
    model.learn(fields.split(16))
    model.nugget.fill_(0.3)
    readings = torch.randn(3, 2, 2, 3)
    readings[1, 0, 1, 2] = math.nan
    for reading, field in zip(readings.flatten(1).numpy(), model(readings), strict=True):
        known = np.isfinite(reading)
        x, y = task.observe(fields).flatten(1).numpy()[:, known], fields.flatten(1).numpy()
        inputs = x - x.mean(0)
        ridge = np.linalg.solve(inputs.T @ inputs + 30 * 0.09 * np.eye(known.sum()), inputs.T @ y)
        assert relative(field.flatten(), (reading[known] - x.mean(0)) @ ridge + y.mean(0)) < 1e-4


def test_stationary_kriging_uses_the_covariance_of_its_spectrum():
    """Fields a cos(2x + y) + b sin(2x + y) have the covariance cos(2 Δx + Δy)."""
    task = Task(Domain((16, 16)), Sensors("vorticity"))
    phase, positions = task.positions.float() @ torch.tensor([2.0, 1]), 6 * torch.rand(5, 2)
    model = models.build("kriging", task)
    model.learn([2**0.5 * torch.stack([phase.cos(), phase.sin()]).view(2, 1, 16, 16)])
    angle = positions @ torch.tensor([2.0, 1])
    assert relative(model.at(positions).of_readings()[1], (angle[:, None] - angle).cos()) < 1e-4
    field = model.at(positions)((angle + 1).sin().view(1, 1, 1, 5))
    assert relative(field.flatten(), (phase + 1).sin()) < 1e-2


@pytest.mark.parametrize(("name", "options"), [("pod", {"rank": 100}), ("probenet", {"width": 8})])
def test_error_bars_cover_new_fields_and_layouts(name, options):
    modes, scatter = frozen_test_set("re40").modes, Scatter(40, 120)
    learn, validate, test = (
        Supervised(SimulatedFields(part, RE40, (24, 24)), scatter=scatter)
        for part in modes.split([105, 48, 48])
    )
    model = models.build(name, RE40, size=24, **options)
    fit(model, {"history": Phase(learn, validate, None)}, {})
    with torch.no_grad():
        covered = [
            metrics.covered(placed.draw(readings, 39, torch.Generator(), (24, 24)), truth)
            for placed, truth, readings, _ in test.examples(model)
        ]
    assert torch.cat(covered).double().mean() == pytest.approx(0.9, abs=0.05)


def test_probenet_keeps_the_flows_symmetries_and_ignores_a_missing_reading():
    model = models.build("probenet", RE40, width=8, rounds=2, size=16).eval()
    model.learn([torch.fft.irfft2(torch.ones(1, 1, 16, 9) * 0.8 ** torch.arange(9), (16, 16))])
    model.nugget.fill_(0.02)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
    positions, readings = 6 * torch.rand(20, 2), torch.randn(1, 1, 1, 20)
    field = model.at(positions)(readings, (16, 16))
    assert (
        relative(
            model.at(-positions)(readings, (16, 16)), field.flip(-2, -1).roll((1, 1), (-2, -1))
        )
        < 1e-3
    )
    glided = torch.stack([-positions[:, 0], positions[:, 1] + math.pi / 4], 1)
    mirror = model.at(glided)(-readings, (16, 16))
    assert relative(mirror, -field.flip(-1).roll((2, 1), (-2, -1))) < 0.05
    readings[..., 0] = math.nan
    assert (
        relative(model.at(positions)(readings), model.at(positions[1:])(readings[..., 1:])) < 1e-3
    )


def test_kriging_keeps_its_precision_while_convolutions_are_in_bfloat16():
    model = models.build("probenet", RE40, width=8, rounds=1, size=16)
    placed, readings = model.at(6 * torch.rand(20, 2)), torch.randn(2, 1, 1, 20)
    with torch.autocast("cpu", torch.bfloat16):
        field = placed(readings)
        assert placed.task.scatter(readings[:, :, 0], model.prior.centre).dtype == torch.float32
    assert relative(field, model.at(placed.task.positions)(readings)) < 1e-4


def test_probenet_sees_the_motion_of_a_cellular_flow():
    y, x = mesh(32)
    # The stream function is cos 2x + cos y, with u = ∂ψ/∂y and v = −∂ψ/∂x.
    u, v, gradient = -y.sin(), 2 * (2 * x).sin(), (-8 * (2 * x).sin(), -y.sin())
    vorticity = 4 * (2 * x).cos() + y.cos()
    expected = [2 * u, 2 * v, 1.4 * (4 * (2 * x).cos() - y.cos()), 0 * x]
    expected += [(u * gradient[0] + v * gradient[1]) / 2, torch.hypot(*gradient) / 4]
    model = models.build("probenet", RE40, width=8, rounds=1, size=32)
    seen = model.kinematics(vorticity.float()[None, None])[0]
    assert torch.allclose(seen, torch.stack(expected).float(), atol=0.011)
