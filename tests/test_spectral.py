import pytest
import torch
from helpers import mesh, relative
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from simr import spectral


def wave(y, x):
    return torch.cos(3 * x - 2 * y + 0.4) + 0.5 * torch.sin(y) + 0.25


@given(st.integers(7, 40), st.integers(7, 40), st.integers(2, 40), st.integers(2, 40))
def test_modes_give_the_field_on_any_grid(a, b, c, d):
    modes = spectral.to_modes(wave(*mesh(a, b)), 3)
    assert relative(spectral.to_grid(modes, (c, d)), wave(*mesh(c, d))) < 1e-12
    assert spectral.mean_square(spectral.with_limit(modes, 9)) == pytest.approx(
        0.5 + 0.125 + 0.0625
    )


@pytest.mark.parametrize(("old", "new"), [(15, 30), (8, 128), (10, 150), (9, 14)])
def test_the_highest_cosine_survives_fourier_interpolation(old, new, device):
    (y, x), (fine_y, fine_x), k = mesh(old, device=device), mesh(new, device=device), old // 2
    result = spectral.resample(torch.cos(k * x) + torch.cos(k * y), (new, new))
    assert relative(result, torch.cos(k * fine_x) + torch.cos(k * fine_y)) < 1e-12


@pytest.mark.parametrize("kernel", ["linear", "cubic", "fourier"])
@pytest.mark.parametrize("offset", [0, 7])
def test_interpolants_pass_through_the_sensors_and_roll_with_them(kernel, offset):
    def fine(coarse):
        return spectral.resample(coarse, (128, 96), kernel, (offset / 128, offset / 96))

    coarse = torch.randn(8, 6).double()
    assert relative(fine(coarse)[offset::16, offset::16], coarse) < 1e-12
    assert relative(fine(coarse.roll((1, 2), (0, 1))), fine(coarse).roll((16, 32), (0, 1))) < 1e-12


def test_cubic_without_wrapping_is_torchs_for_centred_samples():
    coarse = torch.randn(1, 1, 10, 10).double()
    ours = spectral.resample(coarse, (150, 150), "cubic", (7 / 150, 7 / 150), periodic=False)
    assert relative(ours, F.interpolate(coarse, size=150, mode="bicubic")) < 1e-12


def test_velocity_and_curl_follow_the_sign_convention():
    y, x = mesh(16)
    omega = torch.cos(x) - 4 * torch.cos(4 * y)
    velocity = spectral.velocity_modes(spectral.to_modes(omega, 5))
    assert (
        relative(
            spectral.to_grid(velocity, (16, 16)), torch.stack([torch.sin(4 * y), torch.sin(x)])
        )
        < 1e-12
    )
    assert relative(spectral.to_grid(spectral.curl_modes(velocity), (16, 16)), omega) < 1e-12
