"""`check_coupling`: tests that each copy of a coupling moves as the chain does."""

from dataclasses import dataclass
from typing import Any

from engine.chains.base import Chain, as_chain
from engine.jobs.checks.marginals import FULL, Discrepancy, compare_marginals
from engine.jobs.checks.screening import FALSE_ALARM
from engine.jobs.job import Job
from engine.runtime.context import Context
from engine.support import arguments, wording
from engine.support.arguments import Coupling
from engine.support.progress import shown_as
from engine.support.result import Result


@dataclass(frozen=True, repr=False)
class CouplingCheck(Result):
    """The verdict of `check_coupling`. A pass is evidence, not proof.

    Attributes
    ----------
    evidence : tuple of Discrepancy
        The strongest first.
    n_pairs, n_draws : int
        The pairs that were tested, and the steps that were drawn from each.
    false_alarm : float
        The probability, at most, that a valid coupling fails.
    chain, coupling : str
    seed : int
    """

    evidence: tuple[Discrepancy, ...]
    n_pairs: int
    n_draws: int
    false_alarm: float
    chain: str
    coupling: str
    seed: int

    @property
    def ok(self) -> bool:
        """Whether some pair was tested, and no marginal was found to be wrong."""
        return self.n_pairs > 0 and not self.evidence

    def to_dict(self) -> dict[str, Any]:
        """Return `ok` and the attributes, as values that JSON can hold."""
        return {"ok": self.ok} | super().to_dict()

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        summary = wording.lines(
            f"Check of the {self.coupling} coupling of {self.chain}",
            result="no marginal was found to be wrong" if self.ok else "a marginal is wrong",
            tested=f"{self.n_pairs:,} pairs, {self.n_draws:,} steps each, from seed {self.seed}",
            status=f"a valid coupling fails with probability at most {self.false_alarm:g}",
        )
        return "\n  - ".join([summary, *map(str, self.evidence[:3])])


@shown_as("checking")
def check_coupling(
    chain: Chain,
    x0: Any,
    y0: Any,
    *,
    coupling: Coupling | None = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> CouplingCheck:
    """Test both marginals of a coupling against the chain's single step.

    Unequal pairs are taken from coupled paths that begin at `x0` and `y0`, to cover as many states
    of each copy, and differences between them, as possible. Equal starts are first moved apart. At
    each pair, coupled steps are compared with independent single steps on many events, and the most
    suspicious events get Fisher's exact test on fresh draws. docs/own-chain.md gives its power.

    `max_steps` is how far the paths are followed. If the copies never differ, nothing can be tested
    and that is an error. ``check=False`` skips only the quick test of a monotone chain's order.
    The other arguments are those of `meeting_times`.

    Returns
    -------
    CouplingCheck
        Its `ok` is False if a copy was found not to move as the chain does.

    Examples
    --------
    >>> import engine
    >>> check_coupling(engine.Hypercube(2), [0, 0], [1, 1], rng=0).ok
    True
    """
    if x0 is None or y0 is None:
        raise ValueError("x0 or y0 is None: pass two states, or engine.RANDOM")
    max_steps = arguments.optional_whole("max_steps", max_steps)
    context = Context.of(rng, workers, executor)
    chain = as_chain(chain, x0, y0, check=check)
    starts = chain.read_start("x0", x0), chain.read_start("y0", y0)
    job = Job(chain, "pair", starts, chain.choose_coupling(coupling)).tuned(context.budget)
    evidence, n_pairs, n_draws = compare_marginals(job, FULL, max_steps, context)
    return CouplingCheck(
        evidence, n_pairs, n_draws, FALSE_ALARM, repr(chain), job.coupling, context.seed
    )
