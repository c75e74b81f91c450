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
