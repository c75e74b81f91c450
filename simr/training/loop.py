"""The one training loop (Algorithm 1 of the SIMR-NO paper), for every model and loss."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Literal

import torch
from torch import Generator, Tensor, nn
from tqdm import tqdm

from simr.errors import require
from simr.models import Model
from simr.runtime import devices, distributed, storage
from simr.sensors import Task
from simr.training.muon import Muon

Record = dict[str, float]
#: A checkpoint is due after this many seconds, or after this many times as long as the last one
#: took to write, whichever is later. So a large model spends a twentieth of its time on them.
_CHECKPOINT_SECONDS, _CHECKPOINT_RATIO = 60, 20


@dataclass(frozen=True)
class Recipe:
    """A training budget, counted in steps. Defaults are the SIMR-NO paper's.

    An epoch is `steps` batches, followed by validation and a checkpoint. The rate halves every
    `halve_every` epochs or, if that is None, warms up briefly and falls linearly to zero. `mixed`
    allows bfloat16 convolutions. With `patience`, training ends once that many epochs together have
    lowered the least validation loss by under 1%.
    """

    epochs: int = 300
    steps: int = 50
    batch: int = 16
    rate: float = 5e-4
    halve_every: int | None = 80
    clip: float = 1.0
    optimizer: Literal["adam", "muon"] = "adam"
    decay: float = 0.0
    mixed: bool = True
    seed: int = 0
    patience: int | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "steps", "batch", "rate", "clip"):
            require(0 < getattr(self, name) < math.inf, f"{name} must be positive")
        require(self.optimizer in ("adam", "muon"), "the optimizer is adam or muon")
        require(self.patience is None or self.patience > 0, "patience must be positive")

    def is_done(self, losses: Sequence[float]) -> bool:
        """Whether training ends after epochs with these validation losses."""
        earlier = losses[: -self.patience] if self.patience else []
        return len(losses) >= self.epochs or bool(earlier and min(losses) > 0.99 * min(earlier))

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from zero."""
        if self.halve_every:
            return self.rate * 0.5 ** (step // self.steps // self.halve_every)
        total = self.epochs * self.steps
        return self.rate * min((step + 1) / (0.03 * total + 1), 1) * (1 - step / total)


class Objective:
    """Examples and their loss. A loss draws whatever is random from the generator it is given."""

    def __len__(self) -> int:
        raise NotImplementedError

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        """The mean loss of the examples `index`."""
        raise NotImplementedError

    def typical_readings(self, task: Task) -> Tensor:
        """Readings that show the examples' statistics."""
        raise NotImplementedError

    def teach(self, model: Model) -> None:
        """Let the model learn what it can from these examples in closed form."""

    def tune(self, model: Model) -> None:
        """Let the model choose its settings on these examples."""

    def calibrate(self, model: Model) -> None:
        """Let the model fit its error bars to these examples."""


def _optimizers(model: Model, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden convolutions, if asked to; Adam takes the rest."""
    hidden = [
        module.weight
        for name, module in model.named_modules()
        if isinstance(module, nn.Conv2d) and recipe.optimizer == "muon"
        if min(module.weight.shape[:2]) >= 8 and not name.endswith("head")
    ]
    taken = {id(weight) for weight in hidden}
    rest = [parameter for parameter in model.parameters() if id(parameter) not in taken]
    decay = 0.0 if hidden else recipe.decay
    adam = torch.optim.AdamW(rest, recipe.rate, weight_decay=decay, fused=True)
    return [adam, Muon(hidden, recipe.rate, recipe.decay)] if hidden else [adam]


@torch.no_grad()
def mean_loss(model: Model, objective: Objective, batch: int) -> float:
    """The loss over all examples, with the same random draws every time."""
    device = model.scale.device
    rank, processes = distributed.place()
    generator, total = Generator(device).manual_seed(rank), torch.zeros((), device=device)
    model.eval()
    for index in torch.arange(len(objective), device=device).split(batch)[rank::processes]:
        total += objective.loss(model, index, generator) * len(index)
    return distributed.total(total).item() / len(objective)


class _Loss(nn.Module):
    """A model's loss as a module, which is what DistributedDataParallel takes."""

    def __init__(self, model: Model, objective: Objective) -> None:
        super().__init__()
        self.model, self.objective = model, objective

    def forward(self, index: Tensor, generator: Generator) -> Tensor:
        return self.objective.loss(self.model, index, generator)


class State:
    """All that a run needs in order to go on where it was killed: on a CPU, to the last bit."""

    def __init__(self, model: Model, objective: Objective, recipe: Recipe) -> None:
        self.model, self.examples, self.recipe = model, len(objective), recipe
        self.loss = distributed.synchronized(_Loss(model, objective))
        self.optimizers = _optimizers(model, recipe)
        self.history: list[Record] = []
        self.best: dict[str, Tensor] = {}

    def save(self, path: Path) -> None:
        arrays = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        if min(self.history, key=itemgetter("validation")) is not self.history[-1]:
            arrays |= {f"best/{name}": value for name, value in self.best.items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                arrays |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
        storage.save(
            path, "checkpoint", arrays, {"recipe": asdict(self.recipe), "history": self.history}
        )

    def load(self, path: Path) -> None:
        arrays, info = storage.load(path, "checkpoint")
        require(
            info["recipe"] == asdict(self.recipe), f"{path} is from another recipe; move it away"
        )
        part = partial(storage.section, arrays)
        self.history, self.best = info["history"], part("best") or part("model")
        self.model.load_state_dict(part("model"))
        for number, optimizer in enumerate(self.optimizers):
            indices = {int(name.split("/")[0]) for name in part(str(number))}
            slots = {index: part(f"{number}/{index}") for index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})
            # Files are row-major, but fused Adam walks a weight and its moments in memory order.
            for weight, slot in optimizer.state.items():
                for name in slot.keys() & {"exp_avg", "exp_avg_sq"}:
                    slot[name] = torch.empty_like(weight).copy_(slot[name])

    def step(self, batch: Tensor, generator: Generator, rate: float) -> Tensor:
        """Learn from this process's share of a batch. Nothing here waits for a GPU."""
        rank, processes = distributed.place()
        share = batch[rank::processes]
        self.model.zero_grad()
        with devices.autocast(batch.device, self.recipe.mixed):
            loss = self.loss(share, generator) * (len(share) * processes / len(batch))
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        return loss.detach()

    def run_epoch(self) -> float:
        """Take an epoch's steps, and give their mean loss."""
        model, recipe, epoch = self.model.train(), self.recipe, len(self.history)
        device = model.scale.device
        generator = Generator(device).manual_seed(recipe.seed * 100_003 + epoch)
        needed = recipe.steps * recipe.batch
        passes = range(math.ceil(needed / self.examples))
        order = torch.cat(
            [torch.randperm(self.examples, generator=generator, device=device) for _ in passes]
        )
        total = torch.zeros((), device=device)
        rank, processes = distributed.place()
        if rank:  # All agree on the order, but each draws its own noise and symmetries.
            generator.manual_seed(generator.initial_seed() + rank * 1_000_000_007)
        batches = order[:needed].split(recipe.batch)
        shown = tqdm(batches, unit="step", delay=2, leave=False, disable=bool(rank) or None)
        for step, batch in enumerate(shown, epoch * recipe.steps):
            total += self.step(batch, generator, recipe.rate_at(step))
        return distributed.total(total).item() / (recipe.steps * processes)


def train(
    model: Model,
    training: Objective,
    validation: Objective,
    recipe: Recipe,
    checkpoint: Path | None = None,
    monitor: Callable[[Model], Record] | None = None,
) -> Iterator[Record]:
    """Train, yielding one record an epoch, and end with the weights of least validation loss.

    A run resumes from `checkpoint` if that exists, and yields its earlier epochs first. What
    `monitor` returns is added to the record, and has no effect on the run. Under torchrun, the
    processes share each batch, and the first alone writes.
    """
    require(len(training) and len(validation), "training and validation each need an example")
    distributed.join(model.scale.device)
    processes = distributed.place()[1]
    require(
        recipe.batch >= processes, f"{processes} processes cannot share a batch of {recipe.batch}"
    )
    state = State(model, training, recipe)
    if checkpoint and checkpoint.exists():
        state.load(checkpoint)
    resumed = distributed.total(model.scale.new_tensor(len(state.history)))
    require(resumed == processes * len(state.history), f"not all processes can read {checkpoint}")
    yield from list(state.history)
    due = -math.inf
    while not recipe.is_done([record["validation"] for record in state.history]):
        wall, cpu = time.perf_counter(), time.process_time()
        with devices.true_float32(), devices.reused_memory():
            record = {"epoch": len(state.history) + 1, "train": state.run_epoch()}
            with devices.autocast(model.scale.device, recipe.mixed):
                record["validation"] = mean_loss(model, validation, recipe.batch)
                record |= monitor(model) if monitor else {}
        require(
            math.isfinite(record["train"] + record["validation"]),
            f"the loss is not finite in epoch {record['epoch']}; lower the learning rate",
        )
        if all(record["validation"] < earlier["validation"] for earlier in state.history):
            state.best = {name: value.clone() for name, value in model.state_dict().items()}
        record |= {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        state.history.append(record)
        if checkpoint and distributed.is_main() and (start := time.perf_counter()) >= due:
            state.save(checkpoint)
            took = time.perf_counter() - start
            due = start + max(_CHECKPOINT_SECONDS, _CHECKPOINT_RATIO * took)
        yield record
    model.load_state_dict(state.best)
    model.eval()
