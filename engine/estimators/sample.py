"""`sample`: perfect samples from the stationary law, or the states after a number of steps."""

import functools
from typing import Any

import numpy as np

from engine.chains.base import Chain, as_chain
from engine.chains.starts import RANDOM, Start
from engine.jobs.job import draw
from engine.jobs.perfect_samples import all_drawn, perfect_samples, uncapped
from engine.runtime.batch import LANES, MOST_RUNS, Batch, Stream
from engine.runtime.context import Context
from engine.runtime.scheduling import Task
from engine.support import arguments
from engine.support.memory import require_memory
from engine.support.progress import shown_as


@shown_as("sampling")
def sample(
    chain: Chain,
    n: int,
    *,
    steps: int | None = None,
    x0: Any = None,
    check: bool = True,
    max_steps: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> np.ndarray:
    """Return n independent states, one a row: perfect samples unless `steps` is given.

    Perfect samples come by coupling from the past (Propp and Wilson) where there is no direct way:
    for a cold ferromagnet through its random-cluster model, and with few colors by summing out a
    forest. A slow run is extended, never restarted or dropped, since that would bias the draws. A
    matching is 0 or 1 for each edge; a matrix gives a vector of labels, or of row indices.

    Parameters
    ----------
    n : int
        The number of samples.
    steps : int, optional
        Return the states after this many steps of the chain: approximate draws.
    x0 : state or engine.RANDOM, optional
        Where those steps begin; `engine.RANDOM` by default.
    max_steps : int, optional
        The longest try of coupling from the past, in sweeps for a chain on a graph. By default
        there is no cap, once a short pilot has coalesced.

    Returns
    -------
    numpy.ndarray
        One state in each of the n rows; for a `FiniteChain`, a vector of n states.

    Raises
    ------
    NoMeetingError
        If coupling from the past does not coalesce.

    References
    ----------
    Propp and Wilson (1996), Exact sampling with coupled Markov chains and applications to
    statistical mechanics.

    Huber (2004), Perfect sampling using bounding chains.

    Examples
    --------
    >>> import engine, networkx as nx
    >>> engine.sample(engine.Colorings(nx.petersen_graph(), 9), 1000, rng=0).shape
    (1000, 10)
    """
    n = arguments.whole("n", n, high=MOST_RUNS)
    steps = arguments.optional_whole("steps", steps)
    chain = as_chain(chain, x0, check=check)
    context = Context.of(rng, workers, executor, max_steps)
    if steps is None and x0 is not None:
        raise ValueError("x0 would be ignored by perfect samples: leave it out, or pass steps")
    if steps is not None and max_steps is not None:
        raise ValueError("max_steps limits perfect samples only: leave it out, or leave out steps")
    if steps is None:
        advice = "For approximate draws, name a number of steps with steps= (--steps)."
        start = uncapped(perfect_samples(chain, context, advice, n_runs=n), context)
    else:
        start = chain.read_start("x0", RANDOM if x0 is None else x0)
    require_memory(f"n={n:,} states", n * chain.state_size * 8)
    states = np.empty((n, chain.state_size), np.result_type(chain.state_dtype, np.int32))
    draws = functools.partial(_draws, chain, start, steps or 0)
    done = 0
    task = Task(draws, context.key(), LANES, chain.state_size)
    for chunk in context.resources.chunks(task, n, label="draws"):
        states[done : done + len(chunk)] = chunk
        done += len(chunk)
    return chain.as_samples(states)


def _draws(chain: Chain, start: Start, steps: int, batch: Batch) -> np.ndarray:
    states = all_drawn(*draw(chain, start, batch, Stream.X_START))
    return chain.advance(batch, states, 0, steps) if steps else batch.spread(states)
