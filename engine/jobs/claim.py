"""What a job's meeting times bound."""

from dataclasses import dataclass

from engine.chains.starts import Start
from engine.support import arguments
from engine.support.result import Status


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
        arguments.choice("scope", self.scope, ("worst", "start", "pair"))
        object.__setattr__(self, "status", Status(self.status))
        if self.lag is not None:
            object.__setattr__(self, "lag", arguments.whole("lag", self.lag, low=1))
            if self.status is not Status.ESTIMATE:
                raise ValueError(f"a bound with a lag is an estimate, and cannot be {self.status}")

    @property
    def method_with_lag(self) -> str:
        return self.method + (f", lag {self.lag:,}" if self.lag else "")


def coupling_in_words(coupling: str) -> str:
    """Name a coupling, with the rule after its colon if it has one."""
    name, _, rule = coupling.partition(": ")
    return f"the {name} coupling" + (f" ({rule})" if rule else "")


def scope_of(x0: object, y0: object = None) -> str:
    """The scope that these starts, or their absence, ask for."""
    return "worst" if x0 is None else "start" if y0 is None else "pair"


def stationarity_from(start: Start | None = None) -> str:
    """Name the distance to stationarity from a start, or from the worst one."""
    where = "every start" if start is None else "x0" if start.kind == "state" else "a draw of x0"
    return f"the distance to stationarity from {where}"
