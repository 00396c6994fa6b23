"""What a simulation returns: counts of meeting times, and the claim that they support."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine import checks, files, report
from engine.batch import MOST_RUNS
from engine.bounds import TVBound
from engine.progress import shown_as
from engine.scheduling import Resources
from engine.status import Status
from kernels import streams


@dataclass(frozen=True)
class Claim:
    """What the tail of the meeting times bounds, in the words that results print.

    Attributes
    ----------
    scope : {"worst", "start", "pair"}
        The distance to stationarity from every start or from one, or that between two copies.
    chain : str
        A description of the chain.
    unit : str
        What a step is, as a plural noun such as "site updates".
    subject : str
        What is bounded, such as "the distance to stationarity from every start".
    method : str
        The coupling, such as "the bounding chain".
    status : Status
        How surely a bound from these times holds: "certified" or "estimate".
    lag : int or None
        The lag of an L-lag coupling.
    caveat : str
        A condition on the bound, such as "if your coupling is valid".
    """

    scope: str
    chain: str
    unit: str
    subject: str
    method: str
    status: Status
    lag: int | None = None
    caveat: str = ""

    def __post_init__(self) -> None:
        checks.choice("scope", self.scope, ("worst", "start", "pair"))
        object.__setattr__(self, "status", Status(self.status))
        if self.lag is not None:
            object.__setattr__(self, "lag", checks.whole("lag", self.lag, low=1))
            if self.status is not Status.ESTIMATE:
                raise ValueError(f"a bound with a lag is an estimate, and cannot be {self.status}")


@dataclass(frozen=True, eq=False, repr=False)
class MeetingTimes:
    """The meeting times of independent coupled runs, as counts.

    A meeting time counts coupled steps: it is 0 for equal starts, and does not include a lag.

    Attributes
    ----------
    values, counts : read-only arrays of int64
        The distinct meeting times, ascending, and how many runs met at each.
    n_unmet : int
        Runs that were still apart after `max_steps` steps.
    max_steps : int
        The cap on the length of a run.
    seed : int
        The seed of the random streams.
    claim : Claim
        What these times bound.

    Examples
    --------
    >>> claim = Claim("pair", "a chain", "steps", "their distance", "a coupling", "certified")
    >>> times = MeetingTimes([1, 3], [600, 400], n_unmet=0, max_steps=100, seed=0, claim=claim)
    >>> times.mean(), times.tail(1), times.tv_bound().steps_to(0.25)
    (1.8, 0.4, 3)
    """

    values: NDArray[np.int64]
    counts: NDArray[np.int64]
    n_unmet: int
    max_steps: int
    seed: int
    claim: Claim
    _job: Any = None  # how to make more runs
    _stream_version: int = streams.VERSION
    _recipe: tuple[dict[str, Any], dict[str, Any]] = ({}, {})  # the job as it was read from a file

    def __post_init__(self) -> None:
        for name in ("values", "counts"):
            array = checks.whole_numbers(name, getattr(self, name))
            array.setflags(write=False)
            object.__setattr__(self, name, array)
        for name in ("n_unmet", "max_steps"):
            object.__setattr__(self, name, checks.whole(name, getattr(self, name)))
        values, counts = self.values, self.counts
        if values.ndim != 1 or values.shape != counts.shape or np.any(counts < 1):
            raise ValueError(f"counts={counts} is not valid: pass a positive count for each value")
        if np.any(np.diff(values, prepend=-1) < 1) or np.any(values > self.max_steps):
            raise ValueError(
                f"values={values} is not valid: pass distinct times, ascending, "
                f"from 0 to max_steps={self.max_steps}"
            )
        checks.whole("n_runs", self.n_runs, low=1)

    @property
    def n_runs(self) -> int:
        """The number of runs, unmet ones included."""
        return int(self._apart[0])

    @property
    def scope(self) -> str:
        """What the tail bounds: "worst", "start" or "pair"."""
        return self.claim.scope

    def mean(self) -> float:
        """Return the mean meeting time.

        Raises
        ------
        ValueError
            If runs are unmet, since any figure would then understate the mean.
        """
        if self.n_unmet:
            raise ValueError(
                f"the mean is unknown: {self.n_unmet:,} of {self.n_runs:,} runs had not met at "
                f"max_steps={self.max_steps}; raise max_steps, or use tail() or tv_bound()"
            )
        return float(np.average(self.values.astype(float), weights=self.counts))

    def n_apart(self, t: ArrayLike) -> Any:
        """Return how many runs are still apart after `t` steps; an unmet run always is."""
        return checks.plain(self._apart[np.searchsorted(self.values, checks.steps(t), "right")])

    def tail(self, t: ArrayLike) -> Any:
        """Return the share of all runs, unmet ones too, that are still apart after `t` steps.

        A number gives a float, and an array an array of the same shape.
        """
        return self.n_apart(t) / self.n_runs

    def tv_bound(self, confidence_level: float = 0.99, extrapolate: bool = False) -> TVBound:
        """Turn the tail into a bound on total variation distance, by the coupling lemma.

        Parameters
        ----------
        confidence_level : float
            The chance, at least, that the bound holds at all times at once.
        extrapolate : bool
            Carry the bound below 1/n_runs by submultiplicativity. For the worst start only.
        """
        return TVBound(self, confidence_level, extrapolate)

    @shown_as("extending")
    def extend(
        self,
        n: int,
        *,
        workers: int | None = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "MeetingTimes":
        """Return a new result with n more runs: the counts that one longer call would have given.

        Decide on n without looking at the bound, or its confidence no longer holds.
        """
        from engine import simulation

        n = checks.whole("n", n, high=MOST_RUNS - self.n_runs)
        return simulation.extend(self, self.n_runs + n, Resources(workers, progress, executor))

    def save(self, path: files.PathLike) -> None:
        """Write the result, with its chain, options and seed, for `engine.load`.

        The file is a NumPy archive (name it .npz), and replaces an old one only once it is whole.
        """
        from engine import storage

        storage.save(self, path)

    def __repr__(self) -> str:
        return report.describe_times(self)

    @cached_property
    def _apart(self) -> NDArray[np.int64]:
        """Entry i counts the runs that outlast the first i values."""
        return np.append(np.cumsum(self.counts[::-1])[::-1], 0) + self.n_unmet
