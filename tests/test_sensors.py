import pytest
import torch
from helpers import mesh, relative
from torch.nn import functional as F

from simr import models, spectral
from simr.errors import SimrError
from simr.sensors import Domain, Sensors, Task


def task(rule, offset=0):
    return Task(Domain((32, 32)), Sensors("vorticity", 4, offset, rule=rule))


def test_block_sensors_read_means_and_sit_at_the_blocks_centres():
    field, (y, x) = torch.randn(3, 1, 32, 32), mesh(32)
    assert relative(task("block").observe(field), F.avg_pool2d(field, 4)) < 1e-6
    wave = torch.cos(y + x)[None, None]
    again = spectral.resample(task("block").observe(wave), (32, 32), origin=task("block").origin)
    assert relative(again / again.max(), wave) < 1e-10


@pytest.mark.parametrize("size", [32, 48])
def test_a_cut_drops_the_wave_that_points_alias(size):
    y, x = mesh(size)
    low, high = torch.sin(3 * x + y), torch.cos(5 * y - x)
    expected = task("point", 1).observe(low)
    assert relative(task("cut", 1).observe(low + high), expected) < 1e-10
    assert relative(task("point", 1).observe(low + high), expected) > 0.9


def test_a_model_that_passes_through_its_readings_needs_point_sensors():
    with pytest.raises(SimrError, match="point sensors"):
        models.build("sensornet", task("block"))
    with pytest.raises(SimrError, match="point, block or cut"):
        task("mean")


def test_scattered_sensors_read_a_wave_between_the_grid_points():
    positions = 2 * torch.pi * torch.rand(7, 2).double()
    scattered, (y, x) = task("point").at(positions), mesh(32)
    wave, exact = torch.sin(3 * x + y)[None], torch.sin(positions @ torch.tensor([3.0, 1]).double())
    assert relative(scattered.observe(wave)[0, 0], exact) < 1e-10
    modes = spectral.to_modes(wave[0], 5)
    assert relative(scattered.operator(modes)(modes)[0], exact) < 1e-10


def test_an_open_grid_need_not_hold_whole_cells_or_start_at_zero():
    domain = Domain((30, 57), (15.0, 28.5), periodic=False, start=(2.0, -1.0))
    grid = Task(domain, Sensors("vorticity", 4, 1))
    y, x = torch.meshgrid(2 + torch.arange(30.0) / 2, torch.arange(57.0) / 2 - 1, indexing="ij")
    plane = (x + 10 * y)[None]
    readings = grid.observe(plane)
    assert readings.shape[1:] == grid.coarse == (8, 14)
    assert relative(grid.at(grid.positions).observe(plane).flatten(), readings.flatten()) < 1e-6
    assert relative(grid.interpolate(readings, "linear")[:, 1:, 1:54], plane[:, 1:, 1:54]) < 1e-6
    with pytest.raises(SimrError, match="outside the domain"):
        grid.at(torch.tensor([[0.0, 0.0]]))
