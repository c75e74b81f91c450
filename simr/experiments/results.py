"""Any bundle of the book, by name."""

from simr.evaluation import Bundle
from simr.experiments import scoring, studies, truths
from simr.experiments.settings import Experiment, Run
from simr.experiments.workspace import Workspace


def bundle(space: Workspace, name: str) -> Bundle:
    """A bundle. Whatever it needs that is not up to date is simulated, trained and scored first."""
    work = space[name]
    if isinstance(work, Run):
        return scoring.evaluate(space, work)
    if isinstance(work, Experiment):
        return space.bundle(work, truths.describe)
    return space.bundle(work, studies.run_study)
