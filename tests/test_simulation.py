import numpy as np
import pytest
import torch
import xarray as xr
from helpers import relative

import simr
from simr.data import Snapshots, frozen_test_set
from simr.data.simulation import Sampling
from simr.experiments import presets
from simr.flow import Flow


def test_a_time_series_follows_the_equation_and_records_its_settings(simr_command):
    simr_command(
        "simulate -o a.nc --size 64 --snapshots 3 --spacing 0.5 --trajectories 2 --drag 0.05"
    )
    data = xr.load_dataset("a.nc")
    assert data.vorticity.dims == (
        "trajectory",
        "time",
        "y",
        "x",
    ) and data.time.values.tolist() == [0, 0.5, 1]
    assert (data.reynolds, data.drag, data.wavenumber, data.amplitude, data.seed) == (
        40,
        0.05,
        4,
        1,
        0,
    )
    fields = data.vorticity.values
    assert relative(simr.simulate(initial=fields[:, 0], time=1.0, drag=0.05), fields[:, 2]) < 5e-3
    assert relative(fields[0], fields[1]) > 0.3


def test_snapshots_are_turbulent_and_repeat_with_the_seed():
    first, again, other = (simr.simulate(size=48, snapshots=4, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and relative(first, other) > 0.5
    assert np.square([first, other]).mean() / 40 == pytest.approx(0.117, rel=0.3)


def test_a_data_set_keeps_its_settings(tmp_path):
    made = Snapshots.simulate(Flow(20.0, drag=0.1), Sampling(5, 15, per_trajectory=2, spin_up=5.0))
    made.save(tmp_path / "a", {})
    read = Snapshots.load(tmp_path / "a")
    assert (read.flow, read.sampling) == (made.flow, made.sampling) and torch.equal(
        read.modes, made.modes
    )
    assert (made.flow.budget(made.modes)[0] > 0.05).all()


def test_a_flow_too_fine_for_its_grid_is_refused():
    sampling = Sampling(1, 15, spin_up=5.0)
    with pytest.raises(simr.SimrError, match="under-resolved"):
        Snapshots.simulate(Flow(5000.0), sampling)


def test_no_two_splits_of_a_flow_share_a_seed():
    sets = [*presets.data_sets("laptop").values(), *map(frozen_test_set, presets.TASKS)]
    assert len({(data.flow, data.sampling.seed) for data in sets}) == len(sets)
