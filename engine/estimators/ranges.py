"""What the ranges for a mixing time and for a relaxation time have in common."""

from dataclasses import dataclass, fields
from typing import Any, Self

from engine.methods.base import Figure, Finding, Question
from engine.support import wording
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

    @classmethod
    def _of(cls, question: Question, found: Finding, seed: int, **own: Any) -> Self:
        """The result that has these figures, and the attributes of its `own`."""
        figures = {name: getattr(found, name) for name in ("lower", "estimate", "upper")}
        figures["slowest_start_upper"] = found.slowest_start_upper or Figure.missing("")
        caveat = ""
        for name, figure in reversed(figures.items()):
            own[name] = figure.value
            for part in "standard_error", "status", "method":
                own[f"{name}_{part}"] = getattr(figure, part)
            if figure.caveat not in caveat:
                caveat = " and ".join(filter(None, [caveat, figure.caveat]))
        return cls(
            **{each.name: own[each.name] for each in fields(cls) if each.name in own},
            exact=found.is_exact,
            confidence_level=question.confidence_level,
            chain=repr(question.chain),
            unit=question.chain.unit,
            caveat=caveat,
            seed=seed,
            _figures=figures,
        )

    def _line(self, name: str, words: str, style: str) -> str:
        """The printed line of a figure, whose number has this format."""
        figure = self._figures[name]
        sure = wording.surety(figure.status, self.confidence_level, figure.caveat)
        if figure.status is Status.ESTIMATE:  # it has no confidence to state
            sure = ", ".join(filter(None, [figure.status, figure.caveat]))
        if figure.value is None:
            return f"{sure}: {figure.method}"
        return f"{words} {figure.value:{style}} {self.unit} ({sure}): {figure.method}"

    def _rows(self, style: str) -> dict[str, str]:
        words = {"lower": "at least", "estimate": "about", "upper": "at most"}
        return {name: self._line(name, words[name], style) for name in words}
