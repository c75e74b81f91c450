import pytest
import torch
from helpers import relative
from torch.nn import functional as F

from simr.models.convolution import Conv3x3


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
@pytest.mark.parametrize("shape", [(2, 48, 8, 12), (3, 48, 96, 64)])
@pytest.mark.parametrize("padding", ["constant", "circular"])
def test_output_and_gradients_match_torchs_convolution(shape, dtype, tolerance, padding):
    layer = Conv3x3(48, 50, periodic=padding == "circular").to(dtype)
    field = torch.randn(shape, dtype=dtype, requires_grad=True)
    ours, plain = layer(field), F.conv2d(F.pad(field, [1] * 4, padding), layer.weight, layer.bias)
    assert "Winograd" in ours.grad_fn.name()
    weights, inputs = torch.randn_like(plain), [field, layer.weight, layer.bias]
    results = [
        [out, *torch.autograd.grad(out.relu_(), inputs, weights * (plain > 0.01))]
        for out in (ours, plain)
    ]
    assert max(map(relative, *results)) < tolerance


@pytest.mark.parametrize("shape", [(2, 48, 8, 12), (2, 48, 9, 14), (1, 48, 3, 7)])
def test_an_unpadded_convolution_matches_torchs_on_any_grid(shape):
    layer = Conv3x3(48, 50, padded=False).double()
    field = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    ours, plain = layer(field), F.conv2d(field, layer.weight, layer.bias)
    weights, inputs = torch.randn_like(plain), [field, layer.weight, layer.bias]
    results = [[out, *torch.autograd.grad(out.relu_(), inputs, weights)] for out in (ours, plain)]
    assert max(map(relative, *results)) < 1e-13


@pytest.mark.parametrize("shape", [(1, 48, 7, 8), (1, 48, 8, 6)])
def test_other_grids_are_convolved_as_usual(shape):
    layer, field = Conv3x3(48, 48), torch.randn(shape)
    assert relative(layer(field), F.conv2d(field, layer.weight, layer.bias, padding=1)) < 1e-6
