"""Any bundle of the book, by name."""

from dataclasses import asdict

from simr.evaluation import Bundle
from simr.experiments import faults, scoring, studies, truths
from simr.experiments.settings import Experiment, FaultStudy, Run
from simr.experiments.workspace import Workspace
from simr.inference.trained import TrainedModel


def _faults(space: Workspace, study: FaultStudy) -> Bundle:
    model = TrainedModel.load(study.model, space.device)
    fields = model.network.task.fields
    others = {f"From Re {d.flow.reynolds:g}": fields(space.data(d).modes) for d in study.others}
    truth = fields(space.data(study.data).modes[: study.count])
    return Bundle(
        faults.fault_costs(model, study.model, truth, others), {"settings": asdict(study)}
    )


def bundle(space: Workspace, name: str) -> Bundle:
    """A bundle. Whatever it needs that is not up to date is simulated, trained and scored first."""
    work = space[name]
    if isinstance(work, Run):
        return scoring.evaluate(space, work)
    if isinstance(work, Experiment):
        return space.bundle(work, truths.describe)
    if isinstance(work, FaultStudy):
        return space.bundle(work, _faults)
    return space.bundle(work, studies.run_study)
