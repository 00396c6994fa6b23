"""How surely a limit holds."""

from enum import StrEnum


class Status(StrEnum):
    """How surely a limit holds. The code that makes a limit says which; nothing infers it.

    Each member equals its text: "exact" is computed, "proven" comes from a theorem, "certified" is
    simulated and true at a stated confidence, an "estimate" has no guarantee, and a limit that is
    "not established" is None.
    """

    EXACT = "exact"  # computed, and beyond the reach of rounding
    PROVEN = "proven"  # by a theorem, with no simulation
    CERTIFIED = "certified"  # simulated, and true at a stated confidence with no asymptotics
    ESTIMATE = "estimate"  # with no guarantee
    NOT_ESTABLISHED = "not established"
