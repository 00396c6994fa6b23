"""`check_coupling`: tests that each copy of a coupling moves as the chain does."""

from typing import Any

from engine.chains.base import Chain, as_chain
from engine.jobs.job import Job
from engine.jobs.marginal_test import FULL, CouplingCheck, check
from engine.runtime.scheduling import Resources
from engine.runtime.seeds import seed_from
from engine.support import arguments
from engine.support.progress import shown_as


@shown_as("checking")
def check_coupling(
    chain: Chain,
    x0: Any,
    y0: Any,
    *,
    coupling: str | None = None,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> CouplingCheck:
    """Test both marginals of a coupling against the chain's single step.

    Up to 96 unequal pairs are taken from coupled paths that begin at `x0` and `y0`, to cover as
    many states of each copy, and differences between them, as possible. Equal starts are first
    moved apart. At each pair, coupled steps are compared with independent single steps on many
    events, and the most suspicious events get Fisher's exact test on fresh draws. A valid coupling
    fails with probability at most 1e-9. For states of up to 600 numbers, an event whose chance is
    off by 0.02 at a tested pair stands out by 5.7 standard errors or more, and is seldom missed.

    `max_steps` is how far the paths are followed. If the copies never differ, nothing can be tested
    and that is an error. The other arguments are those of `meeting_times`.

    Examples
    --------
    >>> import engine
    >>> check_coupling(engine.Hypercube(2), [0, 0], [1, 1], rng=0).ok
    True
    """
    if x0 is None or y0 is None:
        raise ValueError("x0 or y0 is None: pass two states, or engine.RANDOM")
    max_steps = arguments.optional_whole("max_steps", max_steps)
    seed = seed_from(rng)
    resources = Resources(workers, executor)
    chain = as_chain(chain, x0, y0)
    starts = chain.read_start("x0", x0), chain.read_start("y0", y0)
    job = Job(chain, "pair", starts, chain.choose_coupling(coupling))
    return check(job, FULL, max_steps, seed, resources)
