import math

import numpy as np
import pytest
import torch
from helpers import mesh, relative

from simr import solver, spectral
from simr.data import frozen_test_set
from simr.errors import SimrError
from simr.flow import Equation, Flow


def turbulent(limit, count=1):
    return spectral.with_limit(frozen_test_set("re40").modes[:count], limit).to(torch.complex128)


def reference(omega, reynolds, time, steps):
    """Plain RK4 on the advective form, in NumPy: it shares nothing with the library."""
    n = len(omega)
    k = np.fft.fftfreq(n, 1 / n)
    ky, kx = k[:, None], k[None, : n // 2 + 1].copy()
    square, keep = kx**2 + ky**2, (abs(kx) < n / 3) & (abs(ky) < n / 3)
    forcing = np.fft.rfft2(-4 * np.cos(8 * np.pi * np.arange(n) / n)[:, None] * np.ones(n))

    def slope(w):
        psi = -w / np.where(square, square, 1)
        u, v, wx, wy = np.fft.irfft2([-1j * ky * psi, 1j * kx * psi, 1j * kx * w, 1j * ky * w])
        return keep * (forcing - np.fft.rfft2(u * wx + v * wy) - square * w / reynolds)

    w, dt = np.fft.rfft2(omega) * keep, time / steps
    for _ in range(steps):
        a = slope(w)
        b = slope(w + dt / 2 * a)
        c = slope(w + dt / 2 * b)
        w = w + dt / 6 * (a + 2 * b + 2 * c + slope(w + dt * c))
    return np.fft.irfft2(w)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_two_modes_worked_by_hand(dtype, tolerance, device):
    # ω = cos x + cos 2y has u = −sin(2y)/2 and v = sin x, so −u·∇ω = 1.5 sin x sin 2y.
    y, x = mesh(32, device=device)
    modes = spectral.to_modes((x.cos() + (2 * y).cos()).to(dtype), 10)
    slope = Equation(Flow(10.0, wavenumber=3, amplitude=2.0, drag=0.3), modes).tendency(modes)
    expected = (
        1.5 * x.sin() * (2 * y).sin() - 0.4 * x.cos() - 0.7 * (2 * y).cos() - 6 * (3 * y).cos()
    )
    assert relative(spectral.to_grid(slope, (32, 32)), expected) < tolerance


@pytest.mark.parametrize("flow", [Flow(5.0), Flow(0.5), Flow(8.0, 2, 0.5, 0.2)])
def test_the_laminar_state_is_reached_from_rest(flow, device):
    y, _ = mesh(32, device=device)
    rate = flow.wavenumber**2 / flow.reynolds + flow.drag
    laminar = -flow.amplitude * flow.wavenumber * torch.cos(flow.wavenumber * y) / rate
    later = solver.evolve(flow, spectral.to_modes(0 * y, 10), 0.7)
    assert relative(spectral.to_grid(later, (32, 32)), laminar * (1 - math.exp(-0.7 * rate))) < 1e-5
    kept = solver.evolve(flow, spectral.to_modes(laminar, 10), 0.7)
    assert relative(spectral.to_grid(kept, (32, 32)), laminar) < 1e-5


def test_an_unforced_fluid_at_rest_stays_so():
    assert not solver.evolve(Flow(amplitude=0.0), np.zeros((8, 8)), 1.0).any()


def test_the_energy_budget_closes():
    flow, states = Flow(drag=0.1), [turbulent(21)]
    for _ in range(50):
        states.append(solver.integrate(Equation(flow, states[0]), states[-1], 0.01, 1))
    energy, dissipation, injection = flow.budget(torch.cat(states))
    assert (energy[-1] - energy[0]).item() == pytest.approx(
        torch.trapezoid(injection - dissipation, dx=0.01).item(), rel=1e-4
    )


def test_the_order_of_convergence_is_four():
    start = turbulent(15)
    runs = [solver.integrate(Equation(Flow(), start), start, 0.4, steps) for steps in (10, 20, 160)]
    assert math.log2(relative(runs[0], runs[2]) / relative(runs[1], runs[2])) == pytest.approx(
        4, abs=0.25
    )


@pytest.mark.parametrize("reynolds", [15, 100])
def test_the_command_matches_an_independent_solver(reynolds, simr_command):
    simr_command(
        f"simulate -o later.npy --initial start.npy --time 0.5 --reynolds {reynolds}",
        start=spectral.to_grid(turbulent(30)[0], (96, 96)),
    )
    expected = reference(spectral.to_grid(turbulent(30)[0], (192, 192)).numpy(), reynolds, 0.5, 120)
    assert relative(np.load("later.npy"), expected[::2, ::2]) < 1e-4
    assert relative(np.load("start.npy"), expected[::2, ::2]) > 0.1


def test_gradients_match_finite_differences():
    def run(field):
        modes = spectral.to_modes(field, 4)
        return spectral.to_grid(solver.integrate(Equation(Flow(), modes), modes, 0.1, 2), (3, 3))

    assert torch.autograd.gradcheck(
        run, torch.randn(9, 9).double().requires_grad_(), fast_mode=True
    )


def test_a_batch_advances_like_its_members():
    batch = turbulent(15, 3)
    equation = Equation(Flow(), batch)
    alone = torch.stack([solver.integrate(equation, one, 0.2, 5) for one in batch])
    assert relative(solver.integrate(equation, batch, 0.2, 5), alone) < 1e-12


def smooth(amplitude):
    """Two waves across the laminar state's. They cascade to small scales only later."""
    y, x = mesh(96)
    return amplitude * ((x + 2 * y).cos() + (3 * x - y + 1).sin()) - 3 * (4 * y).cos()


@pytest.mark.parametrize(("amplitude", "time"), [(2.0, 1.5), (0.02, 3.0)])
def test_smooth_fields_meet_the_tolerance_after_they_cascade(amplitude, time):
    start = smooth(amplitude)
    expected = reference(spectral.resample(start, (144, 144)).numpy(), 50, time, round(130 * time))
    later = solver.evolve(Flow(50.0), start[::2, ::2].float().numpy(), time)
    assert isinstance(later, np.ndarray) and later.dtype == np.float32
    assert relative(later, expected[::3, ::3]) < 1e-4
    kept = solver.evolve(Flow(50.0), spectral.to_modes(start, 15), time, courant=1.0)
    assert relative(spectral.to_grid(kept, (48, 48)), expected[::3, ::3]) > 1e-3


def test_a_tighter_tolerance_is_met_too():
    start = spectral.to_grid(turbulent(30)[0], (144, 144))
    later = solver.evolve(Flow(), start, 0.3, tolerance=1e-7)
    assert relative(later, reference(start.numpy(), 40, 0.3, 100)) < 1e-7


def test_one_burst_does_not_slow_calm_fields(monkeypatch):
    def counted(equation, modes, time, steps, integrate=solver.integrate):
        work[-1] += modes.numel() * steps
        return integrate(equation, modes, time, steps)

    monkeypatch.setattr(solver, "integrate", counted)
    calm, burst = 0.3 * turbulent(21, 15), 3 * turbulent(21)
    together, work, results = torch.cat([calm[:7], burst, calm[7:]]), [], []
    for modes in (together, burst):
        work.append(0)
        results.append(solver.evolve(Flow(), modes, 0.2))
    assert work[0] < 16 * work[1] / 3
    assert relative(results[0][7], results[1][0]) < 1e-4


@pytest.mark.parametrize("shape", [(16, 16), (2, 1, 15, 15), (3, 12, 17), (17, 12)])
def test_any_grid_comes_back_whole_after_no_time(shape):
    field = torch.randn(shape)
    assert relative(solver.evolve(Flow(), field, 0.0), field) < 1e-6


def test_the_gradient_of_evolve_matches_a_finite_difference():
    field, change, weight = spectral.to_grid(turbulent(15, 3), (32, 32))

    def score(start):
        return (solver.evolve(Flow(), start, 0.5, tolerance=1e-6) * weight).mean()

    (gradient,) = torch.autograd.grad(score(field.requires_grad_()), field)
    slope = (score(field + 0.01 * change) - score(field - 0.01 * change)).item() / 0.02
    assert (gradient * change).sum().item() == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    ("scale", "options", "message"),
    [
        (30, {"courant": 60}, "blew up|speed"),
        (1e4, {}, "equation's units"),
        (math.nan, {}, "not finite"),
        (1, {"tolerance": 1e-20}, "tolerance"),
    ],
)
def test_a_run_that_cannot_succeed_says_why(scale, options, message):
    with pytest.raises(SimrError, match=message):
        solver.evolve(Flow(1e4), scale * turbulent(21), 5.0, **options)
