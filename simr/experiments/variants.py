"""What if: an experiment with some of its settings changed, by name."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from math import ceil
from typing import Any

from simr import models
from simr.data.simulation import Window, needed_limit
from simr.errors import require
from simr.experiments.settings import DataSet, Experiment, Labels, Physics, Run
from simr.flow import Flow
from simr.sensors import Sensors
from simr.training.loop import Recipe

Changes = Mapping[str, Any]

#: The class that holds each parameter, but for `size`, `snapshots` and the models' options.
_HOMES: dict[str, type] = {
    **{field.name: home for home in (Flow, Recipe, Window) for field in fields(home)},
    **dict.fromkeys(("stride", "offset", "noise", "rule"), Sensors),
    **dict.fromkeys(("augment", "measure"), Labels),
    "weight": Physics,
}
_OPTIONS = {option for name in models.ARCHITECTURES for option in models.defaults_of(name)}
PARAMETERS = (*_HOMES, "size", "snapshots", *sorted(_OPTIONS - {"size"}))
#: The parameters that set an option, where that is not just its own name. `width` also sets the
#: widths of all stages, and `size` is the fine grid's.
_NAMES: dict[str, list[str]] = {"widths": ["width", "widths"], "size": []}
#: Training data has modes to this multiple of what the flow's statistics need: 21 at Re 40.
_MARGIN = 1.4


def _typed(name: str, value: Any, old: Any) -> Any:
    """`value` with the type of the one that it replaces. One number stands for all of a list."""
    if isinstance(old, tuple | list):
        values = value if isinstance(value, tuple | list) else [value] * len(old)
        return tuple(_typed(name, item, old[0]) for item in values)
    kind = int if old is None else type(old)
    fits = type(value) is kind or (kind is float and type(value) is int)
    require(fits, f"{name} must be like {kind(0) if old is None else old!r}, not {value!r}")
    return kind(value)


def _set(node: Any, changes: Changes, used: dict[str, bool]) -> Any:
    """`node`, with each parameter set wherever its home occurs. `used` says if that changed it."""
    if not is_dataclass(node) or isinstance(node, type):
        return node
    values = {field.name: _set(getattr(node, field.name), changes, used) for field in fields(node)}
    for name in (name for name in changes if _HOMES.get(name) is type(node)):
        old, values[name] = values[name], _typed(name, changes[name], values[name])
        used[name] = used.get(name, False) or old != values[name]
    return replace(node, **values)


def check_names(changes: Changes) -> None:
    """Refuse a parameter that no experiment has."""
    for name in changes:
        require(
            name in PARAMETERS, f"unknown parameter {name!r}; choose from {', '.join(PARAMETERS)}"
        )


def suffix(changes: Changes, used: Mapping[str, bool] | None = None) -> str:
    """The changes, or those that made a difference, as part of a file's name."""
    names = sorted(name for name in changes if used is None or used.get(name))
    return "".join(f"+{name}={changes[name]}" for name in names).replace(" ", "")


def data_set(data: DataSet, changes: Changes, used: dict[str, bool] | None = None) -> DataSet:
    """A data set of the changed flow. Training data, which reports to `used`, has `snapshots`."""
    own: dict[str, bool] = {}
    flow, sampling = _set(data.flow, changes, own), data.sampling
    if flow != data.flow:
        sampling = replace(sampling, limit=max(sampling.limit, ceil(_MARGIN * needed_limit(flow))))
    if used is not None and "snapshots" in changes:
        sampling = replace(sampling, count=_typed("snapshots", changes["snapshots"], 800))
        used["snapshots"] = own["snapshots"] = sampling.count != data.sampling.count
    return DataSet(data.name + suffix(changes, own), flow, sampling)


def changed[Kind: Experiment](experiment: Kind, changes: Changes) -> tuple[Kind, set[str]]:
    """The experiment under other parameters, and those of them that apply to it."""
    changes = {name: value for name, value in changes.items() if name not in experiment.fixed}
    used: dict[str, bool] = {}
    task, splits = experiment.task, experiment.splits
    domain = task.domain
    if "size" in changes:
        domain = replace(domain, shape=(_typed("size", changes["size"], 128),) * 2)
        used["size"] = domain != task.domain
    # Under another stride, sensors keep their place within a cell unless told otherwise.
    stride = _typed("stride", changes.get("stride", task.sensors.stride), 1)
    offset = task.sensors.offset * stride // task.sensors.stride
    sensors = _set(task.sensors, {"offset": offset, **changes}, used)
    flow = _set(task.flow, changes, used)
    used = {name: differs for name, differs in used.items() if name in changes}
    new: dict[str, Any] = {"task": replace(task, domain=domain, sensors=sensors, flow=flow)}
    roles = ("training", "validation", "fresh")
    sets: dict[str, Any] = {role: data_set(getattr(splits, role), changes) for role in roles}
    if flow != task.flow:
        sets |= {"frozen": None, "cases": None}
    new["splits"] = replace(splits, **sets)
    if isinstance(run := experiment, Run):
        new |= {"recipe": _set(run.recipe, changes, used), "options": dict(run.options)}
        for key, source in {"labels": run.labels, "windows": run.windows}.items():
            if source:
                data = data_set(source.data, changes, used)
                new[key] = replace(_set(source, changes, used), data=data)
        for key, (labels, recipe) in run.later.items():
            new[key] = replace(labels, data=data_set(labels.data, changes)), recipe
        for option, old in (models.defaults_of(run.architecture) | run.options).items():
            for name in (name for name in _NAMES.get(option, [option]) if name in changes):
                new["options"][option] = _typed(name, changes[name], old)
                used[name] = new["options"][option] != old
    return replace(experiment, **new, variant=suffix(changes, used)), set(used)
