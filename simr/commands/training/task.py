"""The task that a user's file poses: its domain, and the flow if that is declared or inherited."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from simr.commands import common
from simr.commands.periodicity import periodicity
from simr.errors import SimrError, require
from simr.files import FieldFile
from simr.flow import Flow
from simr.sensors import Domain

#: At Re 40, one snapshot's injection minus dissipation has a deviation of 0.3 of the dissipation.
#: The mean may be off by four standard errors and 5%, but never by more than 60%.
_SCATTER, _SLACK, _MOST = 4 * 0.3, 0.05, 0.6


def domain_of(file: FieldFile, fields: Tensor, periodic: bool | None, presumed: bool) -> Domain:
    """The file's grid. Where periodicity is in doubt, it is `presumed` or else asked for."""
    if periodic is None:
        periodic = periodicity(fields)
        require(
            periodic is not None or presumed,
            f"{file.name} may or may not join up at its edges; say which, with --periodic or "
            "--no-periodic",
        )
    elif periodic:
        common.check_periodic(file, fields)
    return common.domain_of(file, periodic is not False)


def flow_domain(file: FieldFile, domain: Domain, flow: Flow) -> Domain:
    """The domain in the equation's units, if it is the flow's whole square."""
    require(domain.periodic, "--kolmogorov needs a periodic domain")
    require(file.shape[0] == file.shape[1], "--kolmogorov needs a square grid")
    common.check_extent(file, Domain(file.shape))
    require(
        abs(math.remainder(domain.start[0], 2 * math.pi / flow.wavenumber)) < 1e-4,
        f"y starts at {domain.start[0]:g} in {file.name}, but the flow's symmetries need a row at "
        "y = 0; leave out --kolmogorov",
    )
    return Domain(file.shape, start=domain.start)


def check_budget(file: FieldFile, fields: Tensor, flow: Flow) -> None:
    """Refuse fields in which the forcing's work and the dissipation do not balance on average."""
    energy, dissipation, injection = flow.budget(common.vorticity_modes(file, fields))
    excess = (injection - dissipation) / dissipation.mean()
    # Frames of one run count as fewer snapshots, by their correlation.
    alike = torch.corrcoef(torch.stack([excess[1:], excess[:-1]]))[0, 1].nan_to_num(1).clamp(0, 1)
    independent = max(1.0, float(len(excess) * (1 - alike) / (1 + alike)))
    if abs(excess.mean()) > min(_MOST, _SLACK + _SCATTER / math.sqrt(independent)):
        drag = flow.drag + float((injection - dissipation).mean() / (2 * energy.mean()))
        advice = f"--drag {drag:.2g} would balance them; or check" if drag > flow.drag else "check"
        raise SimrError(
            f"{file.name} is not Kolmogorov flow at Re {flow.reynolds:g} with drag {flow.drag:g}: "
            f"the forcing injects {injection.mean():.3g} where {dissipation.mean():.3g} is "
            f"dissipated; {advice} the Reynolds number, the forcing, the axes and the units"
        )


def inherited_flow(file: FieldFile, fields: Tensor, domain: Domain, flow: Flow) -> Flow | None:
    """A parent's flow if the fields are of it, perhaps at a Reynolds number up to 4 times off."""
    try:
        flow_domain(file, domain, flow)
        modes = common.vorticity_modes(file, fields)
    except SimrError:
        return None
    energy, dissipation, injection = flow.budget(modes).mean(1).tolist()
    friction = 2 * flow.drag * energy
    ratio = (injection - friction) / (dissipation - friction)
    if not 1 / 4 < ratio < 4:
        return None
    try:
        check_budget(file, fields, flow)
    except SimrError:
        return replace(flow, reynolds=float(f"{flow.reynolds / ratio:.2g}"))
    return flow
