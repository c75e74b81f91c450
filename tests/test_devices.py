"""The inner loops must neither wait for a GPU nor mix in a tensor that stayed on the CPU."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from simr import metrics, models, solver
from simr.data import SimulatedFields
from simr.experiments.presets import NARROW, RE34, RE40
from simr.flow import Equation
from simr.runtime import devices
from simr.training import label_free, loop, supervised

CASES = [
    *((name, "labels") for name in ("fno", "edsr", "lapsrn", "simr-no", "sensornet")),
    ("sensornet", "ensemble"),
    ("picnn", "physics-informed"),
    ("sensornet", "residual-norm"),
    ("sensornet", "forecast"),
]


def problem(architecture, loss, device):
    task = RE40 if loss in ("labels", "ensemble") else RE34
    options = NARROW.get(architecture, {"width": 8, "blocks": 1, "spread": 8 * (task == RE40)})
    modes = torch.randn(2, 31, 16, dtype=torch.complex64).to(device)
    fields = SimulatedFields(modes, task, augment=True)
    readings = torch.randn(2, 2, 2, 10, 10).to(device)
    objective = {
        "labels": supervised.Supervised(fields, extra_noise=0.1),
        "ensemble": supervised.Ensemble(fields),
    }.get(loss) or label_free.LabelFree(readings, loss, 0.05, 15, 1.0)
    return models.build(architecture, task, **options).to(device), objective


class RefuseReadBacks(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function.__name__.split(".")[0] not in ("_local_scalar_dense", "nonzero", "equal")
        return function(*args, **kwargs or {})


@contextmanager
def no_waiting(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        with RefuseReadBacks():
            yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(("architecture", "loss"), CASES)
def test_a_training_step_reads_nothing_back(architecture, loss, device):
    model, objective = problem(architecture, loss, device)
    recipe = loop.Recipe(optimizer="muon", mixed=loss == "labels")
    state, batch = loop.State(model, objective, recipe), torch.arange(2, device=device)
    generator = torch.Generator(device)
    state.step(batch, generator, 1e-4)
    with no_waiting(device):
        value = state.step(batch, generator, 1e-4)
    assert value.isfinite()
    with no_waiting(device), pytest.raises(AssertionError):
        value.item()


def test_the_solvers_steps_read_nothing_back(device):
    modes = 0.01 * torch.randn(2, 31, 16, dtype=torch.complex64, device=device)
    equation = Equation(RE40.flow, modes)
    with no_waiting(device):
        later = solver.integrate(equation, modes, 0.1, 3)
    assert later.isfinite().all()


@pytest.mark.parametrize(("architecture", "loss"), CASES)
def test_a_loss_stays_on_its_device(architecture, loss, monkeypatch):
    """The meta device stands in for a GPU: it, too, refuses to meet a CPU's tensors."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    model, objective = problem(architecture, loss, "meta")
    value = objective.loss(model, torch.arange(2, device="meta"), torch.Generator())
    value.backward()
    assert value.is_meta and any(weight.grad is not None for weight in model.parameters())


def test_true_float32_works_beside_a_users_own_choices(monkeypatch):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    monkeypatch.setattr(cudnn, "deterministic", True)
    before = cudnn.rnn.fp32_precision, matmul.fp32_precision
    cudnn.rnn.fp32_precision, matmul.fp32_precision = "ieee", "tf32"
    try:
        with devices.true_float32():
            assert cudnn.conv.fp32_precision == matmul.fp32_precision == "ieee"
            assert cudnn.deterministic and not cudnn.benchmark
        assert cudnn.conv.fp32_precision == matmul.fp32_precision == "tf32"
    finally:
        cudnn.rnn.fp32_precision, matmul.fp32_precision = before


@pytest.mark.parametrize("name", metrics.SCORES)
def test_scores_stay_on_their_device(name):
    fields = torch.zeros(2, 3, 1, 8, 8, device="meta")
    assert metrics.SCORES[name](*fields).shape == (3,)
