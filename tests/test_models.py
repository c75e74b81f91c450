import numpy as np
import pytest
import torch
from helpers import mesh, relative
from torch.nn import functional as F

from simr import metrics, models, spectral
from simr.errors import SimrError
from simr.experiments.presets import NARROW, RE34, RE40
from simr.inference.trained import TrainedModel
from simr.models.convolution import wrap
from simr.models.cost import operations
from simr.models.layers import positional_features, upsample
from simr.models.spectral_conv import SpectralConv
from simr.sensors import Domain, Sensors, Task

ODD = Task(Domain((45, 35)), Sensors("velocity", 5, 2))


def shaken(architecture, task, **options):
    """A model with no weight left at zero."""
    model = models.build(architecture, task, **NARROW.get(architecture, {}) | options)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return model


@pytest.mark.parametrize("architecture", models.ARCHITECTURES)
def test_every_model_takes_odd_sizes_has_gradients_everywhere_and_reloads(
    architecture, tmp_path, device
):
    model, readings = (
        shaken(architecture, ODD).to(device).eval(),
        torch.randn(2, 2, 9, 7, device=device),
    )
    model.normalize_to(readings + 5)
    field = model(readings)
    assert field.shape == (2, 2, 45, 35) and model(readings, (20, 21)).shape == (2, 2, 20, 21)
    if model.parameter_count():
        field.square().sum().backward()
        assert all(p.grad.abs().sum() > 0 for p in model.parameters())
    TrainedModel(model).save(tmp_path)
    assert relative(TrainedModel.load(tmp_path, device).network(readings), field) < 1e-6
    assert relative(model.double()(readings.double()), field) < (
        1e-2 if device.type == "cuda" else 1e-4
    )


@pytest.mark.parametrize(("shape", "modes"), [((16, 16), 4), ((15, 22), 5), ((9, 9), 16)])
@pytest.mark.parametrize("gated", [False, True])
def test_the_spectral_layer_matches_a_plain_fft(shape, modes, gated, device):
    layer, field = SpectralConv(3, modes, shape, gated), torch.randn(2, 3, *shape)
    torch.nn.init.normal_(layer.weight)
    top, weight = min(modes, (min(shape) - 1) // 2), layer.weight.detach().numpy()
    weight = (weight[..., :3] + 1j * weight[..., 3:]).reshape(top + 1, 2 * top + 1, 3, 3)
    spectrum = np.fft.rfft2(field.numpy(), axes=(-1, -2))
    mixed = np.zeros_like(spectrum)
    for ky in range(top + 1):
        for kx in range(-top, top + 1):
            rho = torch.tensor([np.hypot(ky, kx) / np.hypot(top, top)]).float()
            gate = layer.gate(rho).item() if gated else 1
            mixed[..., ky, kx] = gate * spectrum[..., ky, kx] @ weight[ky, kx + top]
    expected = np.fft.irfft2(mixed, shape[::-1], axes=(-1, -2))
    assert relative(layer.to(device)(field.to(device)), expected) < 1e-5


@pytest.mark.parametrize(("ky", "kx"), [(4, 4), (4, -4), (0, 4), (4, 0), (5, 0), (0, 5), (1, -5)])
def test_the_pass_band_is_centred(ky, kx):
    layer, (y, x) = SpectralConv(1, 4, (16, 16), gated=False), mesh(16)
    layer.weight.data[:] = torch.tensor([1.0, 0.0])
    wave = torch.cos(ky * y + kx * x + 0.3).float()[None, None]
    assert torch.allclose(layer(wave), wave * (max(ky, abs(kx)) <= 4), atol=1e-5)


def test_simr_no_follows_the_papers_equations():
    model = shaken("simr-no", RE40)
    readings = torch.randn(1, 1, 8, 8)

    def three(block, v):
        return v + block[4](F.gelu(block[2](F.gelu(block[0](v)))))

    field = F.interpolate(
        F.interpolate(readings, size=128, mode="bicubic"), size=32, mode="bilinear"
    )
    for stage, size, fourier, local in zip(model.stages, (64, 128), (3, 5), (2, 4), strict=True):
        lift, *blocks, q1, _, q2 = stage.residual
        assert len(blocks) == fourier + local
        base = F.interpolate(field, size=size, mode="bicubic")
        v = lift.linear(torch.cat([base, positional_features((size, size), 6)], 1))
        for block in blocks[:fourier]:
            v = F.gelu(block.spectral(v) + block.bypass(v))
        for block in blocks[fourier:]:
            v = three(block, v)
        field = base + stage.alpha * q2(F.gelu(q1(v)))
    assert relative(model(readings), three(model.head, field)) < 1e-5
    x, y = 0.75, 0.25
    waves = [f(np.pi * i * c) for i in range(1, 7) for c in (x, y) for f in (np.sin, np.cos)]
    assert positional_features((5, 5), 6)[0, :, 1, 3].tolist() == pytest.approx(
        [x, y, *waves], abs=1e-5
    )


def test_full_size_simr_no_has_the_parameters_that_its_equations_imply():
    def stage(d, m, n, local):
        block = 2 * d * d * (2 * m + 1) * (m + 1) + (32 + 32 + 32 + 1) + (d * d + d)
        return (27 * d + d) + n * block + 3 * local * (9 * d * d + d) + (128 * d + 128) + 129 + 1

    head = (9 * 32 + 32) + (9 * 32 * 32 + 32) + (9 * 32 + 1)
    with torch.device("meta"):
        count = models.SimrNO(RE40).parameter_count()
    assert count == stage(64, 16, 3, 2) + stage(80, 32, 5, 4) + head


@pytest.mark.parametrize("width", [12, 16])
def test_operations_do_not_depend_on_the_kernel(width):
    points, model = 128**2, models.build("fno", RE40, width=width, modes=4, projection=8)
    block = 2 * points * width**2 + 5 * width * points * 14 + 8 * 45 * width**2
    assert operations(model) == 2 * points * (3 * width + 8 * width + 8) + 4 * block


def test_wrapping_once_equals_periodic_padding_in_every_layer():
    field = torch.randn(1, 2, 5, 7)
    assert np.array_equal(wrap(field, 9), np.pad(field, [(0, 0), (0, 0), (9, 9), (9, 9)], "wrap"))
    model, readings = shaken("picnn", RE34), torch.randn(1, 2, 10, 10)
    base = v = upsample(readings, RE34, aligned=True)
    for layer in model.convolutions:
        v = layer(
            F.pad(v if layer is model.convolutions[0] else v.relu(), [1] * 4, mode="circular")
        )
    assert len(model.convolutions) == 17 and relative(model(readings), base + v) < 1e-5


@pytest.mark.parametrize("architecture", ["divergence-free", "sensornet"])
def test_velocity_passes_through_the_readings_without_divergence(architecture, velocity):
    readings = torch.from_numpy(velocity[:3, :, 7::15, 7::15])
    field = shaken(architecture, RE34).eval()(readings)
    assert relative(field[..., 7::15, 7::15], readings) < 1e-5
    assert metrics.divergence(field).max() < 1e-5


def test_divergence_free_interpolation_is_the_least_norm_solution():
    task = Task(Domain((16, 16)), Sensors("velocity", 4), RE34.flow)
    y, x = (c.flatten().numpy() for c in mesh(16))
    basis = []
    for ky, kx in np.ndindex(15, 15):
        ky, kx = ky - 7, kx - 7
        for phase in (0, np.pi / 2) if ky or kx else ():
            basis.append(
                np.outer([-ky, kx], np.sin(kx * x + ky * y + phase)) / np.hypot(ky, kx) ** 5
            )
    basis = np.reshape(basis, (-1, 2, 16, 16))
    readings = np.random.default_rng(0).normal(size=len(basis)) @ basis[..., ::4, ::4].reshape(
        -1, 32
    )
    weights = np.linalg.lstsq(basis[..., ::4, ::4].reshape(-1, 32).T, readings, rcond=None)[0]
    ours = models.build("divergence-free", task)(torch.tensor(readings).float().view(1, 2, 4, 4))
    assert relative(ours[0], np.tensordot(weights, basis, 1)) < 1e-4


def test_sensornet_keeps_the_flows_symmetries():
    def mirror(field, axis):
        return field.flip(axis).roll(1, axis)

    model, readings = shaken("sensornet", RE40).eval(), torch.randn(1, 1, 8, 8)
    field = model(readings)
    assert relative(field[..., ::16, ::16], readings) < 1e-5
    assert (
        relative(model(-mirror(readings, -1).roll(1, -2)), -mirror(field, -1).roll(16, -2)) < 1e-4
    )
    assert relative(model(mirror(mirror(readings, -1), -2)), mirror(mirror(field, -1), -2)) < 1e-4
    assert relative(model(readings.roll((2, 3), (-2, -1))), field.roll((32, 48), (-2, -1))) < 1e-4


def test_the_linear_estimator_recovers_a_linear_map():
    model, coarse = models.build("linear", RE40), torch.randn(300, 1, 8, 8)
    model.learn(spectral.resample(coarse, (48, 48)).split(100))
    assert relative(model(coarse[:2] + 1), spectral.resample(coarse[:2] + 1, (128, 128))) < 1e-4


@pytest.mark.parametrize(
    "readings", [torch.full((4, 2, 9, 7), 3.0), 1e4 + 0.1 * torch.randn(4, 2, 9, 7)]
)
def test_normalization_stays_finite(readings):
    model = models.build("fourier", ODD)
    model.normalize_to(readings)
    assert relative(model(readings)[..., 2::5, 2::5], readings) < 1e-6


def test_unknown_names_are_refused():
    with pytest.raises(SimrError, match="unknown architecture"):
        models.build("unet", RE40)
    with pytest.raises(SimrError, match="no option widht"):
        models.build("fno", RE40, widht=3)
