"""`relaxation_time`: bounds on one over the spectral gap of a reversible chain, and an estimate."""

from dataclasses import dataclass
from typing import Any

from engine import methods
from engine.chains.base import Chain, as_chain
from engine.estimators.ranges import Range
from engine.methods.autocorrelation import is_reversible
from engine.methods.base import DIGITS, Question
from engine.runtime.context import Context
from engine.support import arguments, wording
from engine.support.progress import shown_as


@dataclass(frozen=True, eq=False, repr=False)
class RelaxationTime(Range):
    """A range that holds 1 / (1 - lambda), for the second largest modulus lambda of an eigenvalue.

    It has the attributes of every `Range`. An exact one is right to six digits.
    """

    def __repr__(self) -> str:
        rows = self._rows(f",.{DIGITS}g")
        if not self.exact:
            rows["seed"] = str(self.seed)
        return wording.lines(f"Relaxation time of {self.chain}", **rows)


@shown_as("relaxation time")
def relaxation_time(
    chain: Chain,
    *,
    confidence_level: float = 0.99,
    exact: bool = True,
    effort: float = 1,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> RelaxationTime:
    """Find one over the absolute spectral gap of a reversible chain.

    It is computed where the chain is small enough. Otherwise, with lambda = 1 - gap, lambda^t is at
    most the distance between two starts after t steps, which a theorem or a coupling bounds, and at
    least the correlation of any statistic over t steps from a perfect sample. The estimate is the
    rate at which runs from a slow start approach stationarity in the end.

    Returns
    -------
    RelaxationTime

    Raises
    ------
    ValueError
        If the chain is not known to be reversible, as with a systematic scan. A custom chain that
        is too large to tell is taken to be, and its lower bound says so.

    References
    ----------
    Levin and Peres (2017), Markov Chains and Mixing Times, second edition.

    Examples
    --------
    >>> import engine
    >>> relaxation_time(engine.Hypercube(64)).estimate
    64.0
    """
    level = arguments.fraction("confidence_level", confidence_level)
    context = Context.of(rng, workers, executor, max_steps, effort=effort)
    chain = as_chain(chain, check=check)
    if is_reversible(chain) is False:
        raise ValueError(
            f"{chain!r} is not known to be reversible, so its spectral gap does not tell how fast "
            "it mixes: call mixing_time, or in place of a systematic scan use scan='random'"
        )
    question = Question(chain, level, exact=exact)
    return RelaxationTime._of(question, methods.answer(question, context), context.seed)
