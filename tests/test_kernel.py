import shutil

import pytest
import torch
from helpers import relative

from simr import kernel
from simr.flow import Equation, Flow


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("limit", [4, 7, 10, 15, 21, 30, 42, 63])
def test_the_kernel_and_its_adjoint_match_torch(limit):
    modes = torch.randn(19, 2 * limit + 1, limit + 1, dtype=torch.complex64, requires_grad=True)
    double, weights = modes.to(torch.complex128), torch.randn_like(modes)
    assert kernel.suits(modes) and not kernel.suits(double)
    fast, plain = (Equation(Flow(), m).explicit(m) for m in (modes, double))
    assert relative(fast, plain) < 2e-6
    gradients = [torch.autograd.grad(y, modes, weights.to(y))[0] for y in (fast, plain)]
    assert relative(*gradients) < 2e-6


def test_the_solver_works_without_a_compiler(monkeypatch):
    modes = torch.randn(4, 21, 11, dtype=torch.complex64)
    expected = Equation(Flow(), modes).explicit(modes)
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(kernel, "_library", kernel._library.__wrapped__)
    assert not kernel.suits(modes)
    assert relative(Equation(Flow(), modes).explicit(modes), expected) < 2e-6
