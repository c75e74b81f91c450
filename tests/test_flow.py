import pytest
import torch
from helpers import mesh, relative
from hypothesis import given
from hypothesis import strategies as st

from simr import spectral
from simr.data import frozen_test_set
from simr.errors import SimrError
from simr.flow import Equation, Flow, apply_symmetry


@given(st.floats(0, 6.28), st.integers(0, 7), st.booleans())
def test_symmetries_commute_with_the_equation(shift, glide, turn):
    def moved(modes):
        return apply_symmetry(Flow(), modes, *map(torch.tensor, ([shift], [glide], [turn])))

    modes = spectral.to_modes(torch.randn(1, 21, 21).double(), 10)
    equation = Equation(Flow(), modes)
    assert relative(equation.tendency(moved(modes)), moved(equation.tendency(modes))) < 1e-5


def test_a_glide_is_the_documented_map():
    field = spectral.to_grid(spectral.to_modes(torch.randn(1, 32, 32), 10), (32, 32))
    moved = apply_symmetry(
        Flow(), spectral.to_modes(field, 10), *map(torch.tensor, ([0.0], [1], [False]))
    )
    assert (
        relative(spectral.to_grid(moved, (32, 32)), -field.flip(-1).roll((4, 1), (-2, -1))) < 1e-5
    )


def test_the_residual_worked_by_hand(device):
    # u = (sin 2y, sin x) has u·∇u = (2 sin x cos 2y, cos x sin 2y). Less the gradient of
    # −0.8 cos x cos 2y, that is 0.6 (2 sin x cos 2y, −cos x sin 2y).
    y, x = mesh(24, device=device)
    now = torch.stack([(2 * y).sin(), x.sin()])
    change = torch.stack([x.cos(), 0 * x + 3])
    advection = 0.6 * torch.stack([2 * x.sin() * (2 * y).cos(), -x.cos() * (2 * y).sin()])
    viscous = -torch.stack([4 * (2 * y).sin(), x.sin()]) / 34
    expected = change + advection - viscous - torch.stack([(4 * y).sin(), 0 * y])
    modes = spectral.to_modes(torch.stack([now, now + 0.005 * change]), 7)
    residual = Equation(Flow(34.0), modes).residual(modes, 0.005)
    assert relative(spectral.to_grid(residual[0], (24, 24)), expected) < 1e-10


def test_the_budget_of_a_field_worked_by_hand():
    # u = sin 4y and v = 2 cos x.
    y, x = mesh(16)
    field = (-4 * (4 * y).cos() - 2 * x.sin()).numpy()
    assert Flow(10.0, amplitude=3.0, drag=0.2).budget(field) == pytest.approx([1.25, 1.5, 1.5])


def test_the_frozen_test_set_has_the_known_statistics():
    energy, dissipation, injection = Flow().budget(frozen_test_set("re40").modes).mean(1).tolist()
    assert energy == pytest.approx(0.684, abs=0.01)
    assert [dissipation, injection] == pytest.approx([0.117, 0.117], abs=0.01)


@pytest.mark.parametrize(
    "bad", [{"reynolds": 0}, {"reynolds": float("nan")}, {"drag": -1}, {"wavenumber": 0}]
)
def test_impossible_flows_are_refused(bad):
    with pytest.raises(SimrError, match=next(iter(bad))):
        Flow(**bad)
