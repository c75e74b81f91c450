import shutil

import pytest
import torch
from helpers import relative

from simr.flow import Equation, Flow
from simr.kernels import advection, build, transform
from simr.models.spectral_conv import SpectralConv

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


@needs_compiler
@pytest.mark.parametrize("limit", [4, 7, 10, 15, 21, 30, 42, 63])
@pytest.mark.parametrize("count", [5, 19])
def test_the_kernel_and_its_adjoint_match_torch(limit, count):
    modes = torch.randn(count, 2 * limit + 1, limit + 1, dtype=torch.complex64, requires_grad=True)
    double, weights = modes.to(torch.complex128), torch.randn_like(modes)
    assert advection.suits(modes) and not advection.suits(double)
    fast, plain = (Equation(Flow(), m).explicit(m) for m in (modes, double))
    assert relative(fast, plain) < 2e-6
    gradients = [torch.autograd.grad(y, modes, weights.to(y))[0] for y in (fast, plain)]
    assert relative(*gradients) < 2e-6


def passes(layer, field, weights):
    result = layer(field.requires_grad_())
    return result, *torch.autograd.grad(result, [field, *layer.parameters()], weights.to(result))


@needs_compiler
@pytest.mark.parametrize(
    ("size", "width", "modes"), [(8, 16, 16), (32, 32, 2), (24, 48, 11), (64, 16, 16), (96, 16, 0)]
)
def test_the_compiled_spectral_layer_and_its_gradients_match_torch(size, width, modes):
    layer = SpectralConv(width, modes, (size, size), gated=modes > 0)
    torch.nn.init.normal_(layer.weight)
    field, weights = torch.randn(2, 3, width, size, size).bfloat16().float()
    assert transform.suits(field) and not transform.suits(field.double())
    fast, brief = passes(layer, field, weights), passes(layer, field.bfloat16(), weights)
    plain = passes(layer.double(), field.double(), weights)
    assert max(relative(a, b) for a, b in zip(fast, plain, strict=True)) < 2e-5
    assert torch.equal(brief[0], fast[0].bfloat16()) and torch.equal(brief[1], fast[1].bfloat16())


def test_everything_works_without_a_compiler(monkeypatch):
    modes = torch.randn(4, 21, 11, dtype=torch.complex64)
    expected = Equation(Flow(), modes).explicit(modes)
    layer, field = SpectralConv(16, 4, (16, 16), gated=True), torch.randn(2, 16, 16, 16)
    mixed = layer(field)
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(build, "_library", build._library.__wrapped__)
    assert not advection.suits(modes) and not transform.suits(field)
    assert relative(layer(field), mixed) < 2e-6
    assert relative(Equation(Flow(), modes).explicit(modes), expected) < 2e-6
