"""A field from its variables: components joined, flags applied, and files or groups stacked."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from simr.errors import SimrError
from simr.files import formats
from simr.files.layout import SPACE, Coordinate
from simr.files.names import REJECTS, meaning
from simr.files.variable import Index, Variable, Variables


def flags_of(variables: Variables, chosen: list[str]) -> dict[str, list[int]]:
    """The flags and masks beside a field, and the field's axes along which each lies."""
    field, found = variables[chosen[0]], {}
    for name, flag in variables.items():
        if meaning(name) in REJECTS and name not in chosen and flag.shape:
            places = [*range(len(field.shape))][-len(flag.shape) :]
            if field.dims and flag.dims:
                places = [field.dims.index(dim) for dim in flag.dims if dim in field.dims]
            elif tuple(field.shape[place] for place in places) != flag.shape:
                places = [*range(len(field.shape))][: len(flag.shape)]  # Time last.
            beside = chosen[0].startswith(name.rpartition("/")[0])
            if beside and tuple(field.shape[place] for place in places) == flag.shape:
                found[name] = places
    return found


def joined(variables: Variables, chosen: list[str], flagged: bool) -> Variable:
    """The chosen variables as one, whose values have a further, last axis with one entry each."""

    def read(index: Index) -> np.ndarray:
        values = np.stack([variables[name].read(index) for name in chosen], -1, dtype=float)
        for name, places in flags_of(variables, chosen).items() if flagged else ():
            flag = variables[name].read(tuple(index[place] for place in places))
            rest = (axis for axis in range(values.ndim) if axis not in places)
            values.transpose(*places, *rest)[REJECTS[meaning(name)](flag).nonzero()] = np.nan
        return values

    return replace(variables[chosen[0]], read=read)


def groups_of(variables: Variables) -> dict[str, Variables]:
    """Numbered groups that hold the same variables, as PDEBench has one a sample, if there are any.

    Coordinates and flags outside them belong to each. With a field outside them, there are none.
    """
    groups, shared = defaultdict[str, Variables](dict), {}
    for name, variable in variables.items():
        if numbered := re.fullmatch(r"(.*\d)/(.+)", name):
            groups[numbered[1]][numbered[2]] = variable
        elif len(variable.shape) < 2 or meaning(name) in (*SPACE, *REJECTS):
            shared[name] = variable
        else:
            return {}
    kinds = {(re.sub(r"[\d.]+", "#", name), *group) for name, group in groups.items()}
    names = sorted(groups, key=formats.natural) if len(groups) > 1 == len(kinds) else []
    return {name: shared | groups[name] for name in names}


class Series:
    """Files or groups that each hold the same field on the same grid, along a new first axis.

    If each states one time, that axis is time. Only one of them is open at once.
    """

    def __init__(
        self,
        members: Sequence[Path | str],
        load: Callable[..., Variables],
        first: Variables,
        chosen: list[str],
        known: dict[str, Coordinate],
        flagged: bool,
    ) -> None:
        self.members, self.load, self.first = members, load, first
        self.chosen, self.flagged = chosen, flagged
        self.fixed = {known[a].name: first[known[a].name].values() for a in SPACE if a in known}
        self.clock = known["time"].name if "time" in known and len(known["time"].ticks) == 1 else ""
        self.seen: dict[int, float] = {}
        one = self._member(0, first)
        dim = "time" if self.clock else "file" if isinstance(members[0], Path) else "sample"
        self.field = one.stacked(len(members), self._member, dim)

    def _member(self, number: int, found: Variables | None = None) -> Variable:
        found = found or self.load(self.members[number])
        for name in (*self.chosen, *self.fixed, *[self.clock] * bool(self.clock)):
            this, first = found.get(name), self.first[name]
            alike = this and (this.shape, this.dims) == (first.shape, first.dims)
            if this and alike and name in self.fixed:
                a, b = this.values(), self.fixed[name]
                alike = (a == b).all() or np.abs(a - b).max() <= 1e-4 * np.ptp(b)
            if not alike:
                raise SimrError(
                    f"{self.members[number]} does not match {self.members[0]} in {name}; a series "
                    "needs one grid"
                )
        field = joined(found, self.chosen, self.flagged)
        if not self.clock:
            return field
        epoch, start = (v[self.clock].attrs.get("epoch") or 0 for v in (found, self.first))
        self.seen[number] = found[self.clock].values().item() + (epoch - start)
        if not field.dims or meaning(field.dims[0]) != "time":
            return field
        return replace(
            field,
            shape=field.shape[1:],
            dims=field.dims[1:],
            read=lambda index: field.read((slice(None), *index))[0],
        )

    def times(self) -> np.ndarray | None:
        """The time of each member, unless all state the same. Those not read yet are opened."""
        for number in set(range(len(self.members))) - self.seen.keys():
            self._member(number)
        times = np.array([self.seen[number] for number in range(len(self.members))])
        return times if len(times) == 1 or np.ptp(times) else None
