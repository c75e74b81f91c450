from dataclasses import replace

import pytest
import torch
from helpers import relative

from simr import models, spectral
from simr.data import frozen_test_set
from simr.data.simulation import Window
from simr.errors import SimrError
from simr.experiments import fitting
from simr.experiments.presets import RE34, RE40
from simr.experiments.workspace import Workspace
from simr.flow import Flow
from simr.training import label_free


class Oracle(models.Model):
    """Returns the true fields, plus a constant."""

    def __init__(self, modes, bias=0.0):
        super().__init__(RE34)
        self.modes, self.bias = modes.flatten(0, 1), bias

    def forward(self, readings, shape=None, noise=0.0):
        return RE34.fields(self.modes, shape) + self.bias


def windows(window, name="re34"):
    test = frozen_test_set(name)
    return window.unroll(test.flow, spectral.with_limit(test.modes[:3], 30).to(torch.complex128))


@pytest.mark.parametrize(("task", "name"), [(RE34, "re34"), (RE40, "re40")])
@pytest.mark.parametrize("frames", [2, 4])
def test_the_true_flow_has_no_residual_and_a_wrong_viscosity_has(task, name, frames):
    modes = windows(Window(frames), name)
    assert label_free.squared_residual(task, task.fields(modes), 0.005, 30).max() < 1e-20
    wrong = label_free.squared_residual(
        replace(task, flow=Flow(20.0)), task.fields(modes), 0.005, 30
    )
    palinstrophy = spectral.mean_square(
        spectral.velocity_modes(modes[:, :-1]) * sum(k**2 for k in spectral.wavenumbers(modes))
    )
    assert (
        relative(wrong, (1 / 20 - 1 / task.flow.reynolds) ** 2 * palinstrophy.mean((1, 2))) < 1e-6
    )


def test_the_sensor_loss_is_the_weighted_mean_square_misfit():
    modes, index = windows(Window()), torch.arange(3)
    readings = RE34.observe(RE34.fields(modes))
    loss = label_free.LabelFree(readings + 0.1, "physics-informed", 0.005, 30, 27.0).loss(
        Oracle(modes), index, None
    )
    assert loss == pytest.approx(27 * 0.01)


def test_the_forecast_loss_vanishes_for_the_true_flow_alone():
    modes, index = windows(Window(3, 0.25, "accurate")), torch.arange(3)
    objective = label_free.LabelFree(RE34.observe(RE34.fields(modes)), "forecast", 0.25, 21, 1.0)
    assert objective.loss(Oracle(modes), index, None) < 1e-3
    assert objective.loss(Oracle(1.1 * modes), index, None) > 0.03


def test_fine_fields_are_refused():
    modes = windows(Window())
    with pytest.raises(SimrError, match="readings"):
        label_free.LabelFree(RE34.fields(modes), "residual-norm", 0.005, 19).loss(
            Oracle(modes), torch.arange(3), None
        )


@pytest.mark.parametrize("name", ["re34-picnn", "re34-sensornet", "re34-sensornet-noisy"])
def test_label_free_runs_train_with_no_fine_field_in_reach(name, tmp_path, monkeypatch):
    space = Workspace("smoke", tmp_path)
    run = space.runs[name]
    recorded = {d: fitting.sensor_windows(space, run, run.windows, d) for d in run.training_data}
    monkeypatch.setattr(fitting, "sensor_windows", lambda *arguments: recorded[arguments[-1]])
    monkeypatch.setattr(space, "data", None)
    monkeypatch.setattr(space, "test_set", None)
    assert len(fitting.fit(space, run).training["history"]) == 2


@pytest.mark.parametrize("task", [RE34, RE40])
def test_probes_and_coarse_grids_read_what_the_sensors_do(task):
    modes = windows(Window())[:, 0]
    readings = task.observe(task.fields(modes))
    assert relative(task.operator(modes)(modes), readings.flatten(-2)) < 1e-5
    assert relative(task.observe(task.fields(modes, (62, 62))), readings) < 1e-10
