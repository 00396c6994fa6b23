"""What the ranges for a mixing time and for a relaxation time have in common."""

from dataclasses import dataclass
from typing import Any

from engine.methods.base import Figure, Finding, Question
from engine.support.result import Result, Status


@dataclass(frozen=True, eq=False, repr=False)
class Range(Result):
    """Two bounds on a time, which hold together, and an estimate between them.

    Attributes
    ----------
    lower, upper : number or None
        The bounds, both included; None for one that is not established.
    estimate : number or None
        A best guess within the bounds, with no guarantee; None if it could not be trusted.
    lower_standard_error, estimate_standard_error, upper_standard_error : float or None
        About how much each figure varies with the seed; None where that is not known.
    lower_status, upper_status : Status
        "exact", "proven", "certified" or "not established".
    lower_method, estimate_method, upper_method : str
        How each figure was found, or why it was not.
    exact : bool
        Whether the time was computed, so that no chance is involved.
    """

    lower: Any
    estimate: Any
    upper: Any
    lower_standard_error: float | None
    estimate_standard_error: float | None
    upper_standard_error: float | None
    lower_status: Status
    upper_status: Status
    lower_method: str
    estimate_method: str
    upper_method: str
    exact: bool
    confidence_level: float
    chain: str
    unit: str
    caveat: str
    seed: int
    _figures: dict[str, Figure]

    @staticmethod
    def fields_of(question: Question, found: Finding, seed: int) -> dict[str, Any]:
        """Return the attributes that every range has."""
        figures = {name: getattr(found, name) for name in ("lower", "estimate", "upper")}
        fields: dict[str, Any] = {}
        for name, figure in figures.items():
            fields[name] = figure.value
            fields[f"{name}_standard_error"] = figure.standard_error
            fields[f"{name}_method"] = figure.method
        caveat = ""
        for figure in filter(None, [found.slowest_start_upper, *reversed(figures.values())]):
            if figure.caveat not in caveat:
                caveat = " and ".join(filter(None, [caveat, figure.caveat]))
        return fields | {
            "lower_status": figures["lower"].status,
            "upper_status": figures["upper"].status,
            "exact": figures["upper"].status is Status.EXACT,
            "confidence_level": question.confidence_level,
            "chain": repr(question.chain),
            "unit": question.chain.unit,
            "caveat": caveat,
            "seed": seed,
            "_figures": figures,
        }

    def _rows(self, style: str) -> dict[str, str]:
        """The printed line of each figure, whose number has this format."""
        words = {"lower": "at least", "estimate": "about", "upper": "at most"}
        return {
            name: figure.line(words[name], self.unit, self.confidence_level, style)
            for name, figure in self._figures.items()
        }
