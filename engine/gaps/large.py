"""Where a state is so large that the estimators of a mixing time take fewer runs."""

from engine.chains.base import Chain

_LARGE = 30_000  # numbers in a state
ORDINARY_EPS = 0.1  # a smaller one lies in a tail, which needs more runs and times even there


def is_large(chain: Chain) -> bool:
    """Whether each run is costly, and differs little from the next.

    Such a chain gets fewer pairs in the first look, fewer runs in its trials and limits, and fewer
    times in an experiment. Its coupling is simulated only if most runs would beat a theorem. All of
    that sets what a limit costs and how tight it is, and never whether it holds.
    """
    return chain.state_size >= _LARGE
