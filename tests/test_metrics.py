import math

import numpy as np
import pytest
import torch
from helpers import mesh, relative
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from simr import metrics, spectral
from simr.errors import SimrError


def test_scores_worked_by_hand():
    truth = torch.tensor([[[[3.0, -1.0], [1.0, 5.0]]]])
    prediction = truth + torch.tensor([[1.0, -1.0], [1.0, 1.0]])
    assert metrics.mse(prediction, truth) == pytest.approx(1)
    assert metrics.rel_l2(prediction, truth) == pytest.approx(2 / 6)
    assert metrics.psnr(prediction, truth) == pytest.approx(10 * math.log10(36))


def test_relative_error_is_a_mean_of_ratios():
    truth = torch.tensor([1.0, 100.0]).view(2, 1, 1, 1).expand(2, 1, 4, 4)
    assert metrics.rel_l2(truth + 1, truth).mean() == pytest.approx((1 + 0.01) / 2)


def test_ssim_of_one_window_follows_its_formula():
    a, b = torch.randn(2, 1, 1, 7, 7).double() + 2
    (var_a, cov), (_, var_b) = np.cov(a.flatten(), b.flatten())
    c1, c2 = ((share * (b.max() - b.min())) ** 2 for share in (0.01, 0.03))
    light = (2 * a.mean() * b.mean() + c1) / (a.mean() ** 2 + b.mean() ** 2 + c1)
    assert metrics.ssim(a, b).item() == pytest.approx(light * (2 * cov + c2) / (var_a + var_b + c2))


@pytest.mark.parametrize("size", [33, 64, 128, 150])
def test_mode_three_four_lands_in_shell_five_on_any_grid(size, device):
    y, x = mesh(size, device=device)
    omega = 2 * torch.cos(3 * x + 4 * y)[None]
    velocity = 2 / 25 * torch.stack([-4 * torch.sin(3 * x + 4 * y), 3 * torch.sin(3 * x + 4 * y)])
    for field, quantity in ((omega, "vorticity"), (omega.mT, "vorticity"), (velocity, "velocity")):
        energy, enstrophy = metrics.spectra(field, quantity)
        assert [enstrophy[5].item(), enstrophy.sum().item()] == pytest.approx([1, 1])
        assert [energy[5].item(), energy.sum().item()] == pytest.approx([1 / 25, 1 / 25])


@given(st.integers(2, 20), st.integers(2, 20))
def test_shells_sum_to_half_the_mean_square(rows, columns):
    y, _ = mesh(rows, columns)
    for field in (torch.randn_like(y), 0 * y + 3, torch.cos(rows // 2 * y)):
        assert metrics.spectra(field[None], "vorticity")[1].sum() == pytest.approx(
            field.square().mean() / 2
        )


def test_pod_and_divergence_of_known_fields():
    y, x = mesh(16)
    assert metrics.pod(3 * x.sin() * y.sin() + x.cos() * y.cos())[:2].tolist() == pytest.approx(
        [0.9, 1]
    )
    snapshots = 7 + torch.stack([3 * x.sin(), -3 * x.sin(), y.sin(), -y.sin()])
    assert metrics.snapshot_pod(snapshots)[0] == pytest.approx(0.9)
    assert metrics.divergence(torch.stack([x.sin(), 2 * x.sin()])) == pytest.approx(0.5)


@given(st.integers(2, 9))
def test_crps_matches_its_double_sum(count):
    members, truth = torch.randn(count, 5).double(), torch.randn(5).double()
    pairs = (members[:, None] - members).abs().sum((0, 1)) / (count * (count - 1))
    assert (
        relative(metrics.crps(members, truth), (members - truth).abs().mean(0) - pairs / 2) < 1e-12
    )


def test_coverage_uses_weibull_quantiles():
    members, truth = torch.randn(32, 20_000).double(), torch.randn(20_000).double()
    low, high = np.quantile(members, [0.05, 0.95], axis=0, method="weibull")
    assert np.array_equal(
        metrics.covered(members, truth), (low <= truth.numpy()) & (truth.numpy() <= high)
    )
    assert metrics.covered(members, truth).double().mean() == pytest.approx(0.9, abs=0.015)


def test_ssim_matches_scikit_image():
    truth = 5 + torch.randn(2, 12, 17).double().cumsum(-1).numpy()
    guess = truth + np.random.default_rng(0).normal(size=truth.shape)
    expected = structural_similarity(guess, truth, data_range=np.ptp(truth), channel_axis=0)
    assert metrics.ssim(guess, truth, "velocity").item() == pytest.approx(expected)


@pytest.mark.parametrize("name", metrics.SCORES)
def test_scores_take_scalars_and_modes_and_leave_out_unknown_truth(name):
    score, modes = metrics.SCORES[name], spectral.to_modes(torch.randn(2, 3, 12, 12).double(), 5)
    guess, truth = spectral.to_grid(modes, (12, 12))
    expected = score(guess[:, None], truth[:, None])
    assert expected.shape == (3,) and relative(score(guess.numpy(), truth), expected) < 1e-12
    assert relative(score(*modes), expected) < 1e-9
    holed = torch.cat([truth, torch.full_like(truth, math.nan)], -1)
    assert relative(score(guess.repeat(1, 1, 2), holed), expected) < 1e-12
    assert score(guess * math.nan, truth).isnan().all()
    with pytest.raises(SimrError, match="two scalars or one velocity"):
        score(guess[:2], truth[:2])
    assert relative(score(guess[:2], truth[:2], "vorticity"), expected[:2]) < 1e-12
