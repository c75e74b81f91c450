from dataclasses import replace
from itertools import islice

import pytest
import torch
from helpers import relative

from simr import models
from simr.data import SimulatedFields, frozen_test_set
from simr.errors import SimrError
from simr.experiments.presets import RE40
from simr.training import loop, supervised
from simr.training.loop import Recipe
from simr.training.muon import Muon, orthogonalize

RECIPE = Recipe(epochs=4, steps=5, batch=4, rate=5e-3, halve_every=1)


def problem(device="cpu"):
    modes = frozen_test_set("re40").modes.to(device)
    learn = supervised.Supervised(
        SimulatedFields(modes[:12], RE40, (48, 48), augment=True), extra_noise=0.1
    )
    model = models.build("sensornet", RE40, width=16, blocks=1).to(device)
    return model, learn, supervised.Supervised(SimulatedFields(modes[12:20], RE40, (48, 48)))


@pytest.mark.parametrize(
    "recipe", [RECIPE, replace(RECIPE, optimizer="muon", halve_every=None, decay=0.1)]
)
def test_a_killed_run_resumes_exactly(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_RATIO", 0)
    straight, killed, resumed = problem(), problem(), problem()
    expected = list(loop.train(*straight, recipe))
    before = list(islice(loop.train(*killed, recipe, tmp_path / "checkpoint"), 2))
    # A run that started again from these weights would end elsewhere, and take all the steps.
    torch.nn.init.normal_(resumed[0].trunk.head.weight)
    steps = []
    resumed[0].register_forward_hook(lambda model, *_: steps.append(model.training))
    history = list(loop.train(*resumed, recipe, tmp_path / "checkpoint"))
    assert history[:2] == before and sum(steps) == 2 * recipe.steps
    assert [r["validation"] for r in history] == [r["validation"] for r in expected]
    assert all(
        torch.equal(a, b)
        for a, b in zip(straight[0].parameters(), resumed[0].parameters(), strict=True)
    )
    with pytest.raises(SimrError, match="another recipe"):
        list(loop.train(*problem(), replace(recipe, rate=1.0), tmp_path / "checkpoint"))


def test_a_checkpoint_that_is_slow_to_write_is_written_seldom(tmp_path, monkeypatch):
    """Each epoch takes 60 seconds on a fake clock, and each checkpoint 15."""
    clock, saved = [0.0], []

    def tick(seconds):
        clock[0] += seconds
        return {}

    monkeypatch.setattr(loop.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(loop.State, "save", lambda s, _: (saved.append(len(s.history)), tick(15)))
    recipe = replace(RECIPE, epochs=12, steps=1)
    list(loop.train(*problem(), recipe, tmp_path / "checkpoint", lambda _: tick(60)))
    assert saved == [1, 6, 11]


def test_training_lowers_the_loss(device):
    model, learn, validate = problem(device)
    before = loop.mean_loss(model, validate, 8)
    list(loop.train(model, learn, validate, replace(RECIPE, steps=15, halve_every=None)))
    assert loop.mean_loss(model, validate, 8) < 0.85 * before


def test_the_best_epoch_by_validation_is_kept_whatever_the_monitor_says():
    class Scripted:
        values = iter([3.0, 1.0, 2.0, 4.0])

        def __len__(self):
            return 1

        def loss(self, *_):
            return torch.tensor(next(self.values))

    model, learn, _ = problem()
    tests = iter([4.0, 3.0, 2.0, 1.0])
    epochs = loop.train(model, learn, Scripted(), RECIPE, monitor=lambda _: {"test": next(tests)})
    weights = [model.trunk.head.weight.detach().clone() for _ in epochs]
    assert [torch.equal(model.trunk.head.weight, w) for w in weights] == [False, True, False, False]


def test_training_ends_when_its_patience_has_brought_under_one_percent():
    class Scripted:
        values = iter([3.0, 2.0, 2.5, 1.9, 1.95, 1.89, 1.0])

        def __len__(self):
            return 1

        def loss(self, *_):
            return torch.tensor(next(self.values))

    model, learn, _ = problem()
    recipe = replace(RECIPE, epochs=9, patience=2)
    assert len(list(loop.train(model, learn, Scripted(), recipe))) == 6


def test_the_default_schedule_is_the_papers():
    recipe = Recipe()
    assert recipe.steps * recipe.batch == 800
    rates = [recipe.rate_at(epoch * 50) for epoch in (0, 79, 80, 160, 299)]
    assert rates == pytest.approx([5e-4, 5e-4, 2.5e-4, 1.25e-4, 6.25e-5])


def test_a_run_that_diverges_is_an_error():
    with pytest.raises(SimrError, match="learning rate"):
        list(loop.train(*problem(), replace(RECIPE, rate=1e20)))


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalizing_keeps_the_singular_vectors(shape):
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalize(matrix) @ right.T
    assert (core - torch.eye(8)).abs().max() < 0.35
    assert (core - core.diag().diag()).abs().max() < 0.08


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (24, 8, 1, 1)])
def test_muon_steps_as_torchs_does_on_the_flattened_weight(shape):
    start = torch.randn(shape)
    weight, matrix = (torch.nn.Parameter(w.clone()) for w in (start, start.flatten(1)))
    ours = Muon([weight], 0.1, 0.3)
    theirs = torch.optim.Muon([matrix], 0.1, 0.3, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        weight.grad = torch.randn(shape)
        matrix.grad = weight.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    decayed = 0.97**4 * start.flatten(1)
    assert relative(weight.flatten(1) - decayed, matrix - decayed) < 0.03  # Theirs is in bfloat16.
