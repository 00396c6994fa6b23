"""What a simulation returns: counts of meeting times, and the claim that they support."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.jobs.groups import Groups
from engine.jobs.job import Claim, Job
from engine.meeting.tv_bound import TVBound
from engine.runtime.batch import MOST_RUNS
from engine.runtime.scheduling import Resources
from engine.runtime.summaries import Tally
from engine.support import arguments, files, wording
from engine.support.curves import as_steps, plain
from engine.support.errors import NoScopeError
from engine.support.progress import shown_as
from engine.support.result import Result, Status, as_json


@dataclass(frozen=True, eq=False, repr=False)
class MeetingTimes(Result):
    """The meeting times of coupled runs, as counts.

    A meeting time counts coupled steps: it is 0 for equal starts, and does not include a lag.

    Attributes
    ----------
    values, counts : read-only arrays of int64
        The distinct meeting times, ascending, and how many runs met at each.
    n_unmet : int
        Runs that were still apart after `max_steps` steps.
    max_steps : int
        The cap on the length of a run.
    seed : int or None
        The seed of the random streams; None for times that were made elsewhere.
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
    seed: int | None
    claim: Claim
    _job: Job | None = None  # how to make more runs
    _groups: Groups | None = None  # if the runs are not independent
    _streams: dict[str, int] | None = None  # the versions in a file; None for today's
    _recipe: tuple[dict[str, Any], dict[str, Any]] = ({}, {})  # the job as it was read from a file

    def __post_init__(self) -> None:
        for name in ("values", "counts"):
            array = arguments.whole_numbers(name, getattr(self, name))
            array.setflags(write=False)
            object.__setattr__(self, name, array)
        for name in ("n_unmet", "max_steps"):
            object.__setattr__(self, name, arguments.whole(name, getattr(self, name)))
        values = self.values
        counts = self.counts
        if values.ndim != 1 or values.shape != counts.shape or np.any(counts < 1):
            raise ValueError(f"counts={counts} is not valid: pass a positive count for each value")
        if np.any(np.diff(values, prepend=-1) < 1) or np.any(values > self.max_steps):
            raise ValueError(
                f"values={values} is not valid: pass distinct times, ascending, "
                f"from 0 to max_steps={self.max_steps}"
            )
        arguments.whole("n_runs", self.n_runs, low=1)
        if self._groups is not None and self._groups.tally.n_runs != self.n_runs:
            raise ValueError("its groups and its counts differ")

    @classmethod
    def from_array(cls, times: ArrayLike, *, lag: int, includes_lag: bool) -> "MeetingTimes":
        """Take the meeting times of lagged pairs that were simulated elsewhere.

        Parameters
        ----------
        times : array
            One for each run. Infinity stands for a run that did not meet: never leave those out.
        lag : int
            The steps that one copy took alone, before the two were coupled.
        includes_lag : bool
            Whether the times count those steps too, as those of R's packages do.

        Examples
        --------
        >>> MeetingTimes.from_array([12, 15, 12], lag=10, includes_lag=True).mean()
        3.0
        """
        lag = arguments.whole("lag", lag, low=1)
        if not isinstance(includes_lag, bool | np.bool_):
            raise arguments.refusal("includes_lag", includes_lag, "True or False")
        given = np.atleast_1d(np.squeeze(times))
        if np.ma.is_masked(times):
            raise ValueError("times has masked entries: write infinity for a run that did not meet")
        if given.dtype.kind not in "iuf" or given.ndim != 1 or not given.size:
            raise ValueError("times is not valid: pass a 1-D array of numbers, one for each run")
        least = lag if includes_lag else 0
        is_unmet = np.isposinf(given)
        is_time = (given == np.floor(given)) & (given >= least) & (given <= arguments.LARGEST)
        if not (is_time | is_unmet).all():
            i = (is_time | is_unmet).argmin()
            counted = ", since they include the lag" if includes_lag else ""
            raise ValueError(
                f"time number {i + 1:,} is {given[i]}: times must be whole numbers of at least "
                f"{least:,}{counted}, or infinity for a run that did not meet"
            )
        tally = Tally.of(given[is_time].astype(np.int64) - least)
        claim = Claim(
            scope="start",
            chain="a chain that was run elsewhere",
            unit="steps",
            subject="the distance to stationarity from its start",
            method="its own coupling",
            status=Status.ESTIMATE,
            lag=lag,
            caveat="if that coupling is valid and the runs reach every mode",
        )
        longest = int(tally.values.max(initial=0))
        return cls(tally.values, tally.counts, int(is_unmet.sum()), longest, None, claim)

    @property
    def n_runs(self) -> int:
        """The number of runs, unmet ones included."""
        return int(self._apart[0])

    @property
    def scope(self) -> str:
        """What the tail bounds: "worst", "start" or "pair"."""
        return self.claim.scope

    @property
    def grouped(self) -> bool:
        """Whether the runs shared their sites in groups. Otherwise they are independent."""
        return self._groups is not None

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
        return plain(self._apart[np.searchsorted(self.values, as_steps(t), "right")])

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
            The probability, at least, that the bound holds at all times at once.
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

        Parameters
        ----------
        n : int
            The number of runs to add.
        """
        from engine.meeting import simulation

        n = arguments.whole("n", n, high=MOST_RUNS - self.n_runs)
        return simulation.extend(self, self.n_runs + n, Resources(workers, executor))

    def save(self, path: files.PathLike) -> None:
        """Write the result, with its chain, options and seed, for `engine.load`.

        The file is a NumPy archive (name it .npz), and replaces an old one only once it is whole.
        """
        from engine.meeting import storage

        storage.save(self, path)

    def to_dict(self) -> dict[str, Any]:
        """Return the claim, the runs and their counts, as values that JSON can hold.

        The mean is None if runs are unmet.
        """
        return self._overview() | as_json({"values": self.values, "counts": self.counts})

    def _overview(self) -> dict[str, Any]:
        runs = {
            "n_runs": self.n_runs,
            "n_unmet": self.n_unmet,
            "max_steps": self.max_steps,
            "seed": self.seed,
            "grouped": self.grouped,
            "mean": None if self.n_unmet else self.mean(),
        }
        return as_json(vars(self.claim) | runs)

    def __repr__(self) -> str:
        bounding = ", ".join(filter(None, (self.claim.subject, self.claim.caveat)))
        title = f"Meeting times for {self.claim.chain}"
        return wording.lines(title, bounding=bounding, **self._evidence())

    def _evidence(self) -> dict[str, str]:
        unit = self.claim.unit
        if self.n_unmet:
            cap = "" if self.seed is None else f" after {self.max_steps:,} {unit}"
            met = f"{self.n_unmet:,} unmet{cap}, counted as apart"
        else:
            met = f"all met, mean {self.mean():,.1f} and longest {self.values[-1]:,} {unit}"
        source = "" if self.seed is None else f" from seed {self.seed}"
        if self._groups is not None:
            source += f", grouped by {self._groups.size}"
        runs = f"{self.n_runs:,}{source}; {met}"
        return {"method": self.claim.method_with_lag, "runs": runs}

    def _changed_streams(self) -> str:
        """Say how today's runs would differ from those that were stored, if they would."""
        if self._job is None or self._streams is None:
            return ""
        try:
            today = self._job.streams()
        except NoScopeError:
            return f"was made with {self.claim.method}, which this release has replaced"
        for name, version in today.items():
            if name not in self._streams:
                return "was made by an earlier release, in which a seed gave other runs"
            if (stored := self._streams[name]) != version:
                return f"has {name} streams of version {stored}, and this release has {version}"
        return ""

    @cached_property
    def _apart(self) -> NDArray[np.int64]:
        """Entry i counts the runs that outlast the first i values."""
        return np.append(np.cumsum(self.counts[::-1])[::-1], 0) + self.n_unmet
