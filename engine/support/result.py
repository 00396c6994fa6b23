"""What every result offers, and how surely its limits hold."""

import math
from enum import StrEnum
from typing import Any

import numpy as np


class Status(StrEnum):
    """How surely a bound holds.

    Each member equals its text: "exact" is computed, "proven" comes from a theorem, "certified" is
    simulated and true at a stated confidence, an "estimate" has no guarantee, and a bound that is
    "not established" is None.
    """

    EXACT = "exact"  # computed, and beyond the reach of rounding
    PROVEN = "proven"  # by a theorem, with no simulation
    CERTIFIED = "certified"  # simulated, and true at a stated confidence with no asymptotics
    ESTIMATE = "estimate"  # with no guarantee
    NOT_ESTABLISHED = "not established"


class Result:
    """Plain data: it can be pickled, and holds no executor."""

    def to_dict(self) -> dict[str, Any]:
        """Return the public attributes as values that JSON can hold, as ``--json`` prints them.

        Arrays become lists, and a number that is not finite becomes None.
        """
        return as_json({name: value for name, value in vars(self).items() if name[0] != "_"})


def as_json(value: Any) -> Any:
    """Convert a value, and all that it holds, to dicts, lists, text, numbers and None."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
