"""Assimilation: the solution of the equation that explains a record of readings.

`problem` says what any method takes and gives, and `record` chooses between two. `windows` runs
4D-Var along a record: `search` fits one window, with derivatives from `tangent`, and `diagnosis`
judges the fit. `filtering` runs a filter, with `gains` and a `start`. Both use `verdicts`.
"""

from simr.inference.assimilation.problem import Fit, Guess, Guesser, Problem
from simr.inference.assimilation.record import fit_record
from simr.inference.assimilation.windows import no_guess

__all__ = ["Fit", "Guess", "Guesser", "Problem", "fit_record", "no_guess"]
