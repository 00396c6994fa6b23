"""The model of a card shuffle."""

from typing import Any

import numpy as np

from engine.chains.custom.branches import MOST_STATES
from engine.data.matrices import ROUNDOFF
from engine.exact.model import Model
from engine.exact.reached import ReachedModel
from engine.support.errors import too_large


class DeckModel(ReachedModel):
    """A `Shuffle`, which reaches every deck from the sorted one."""

    start_law = Model.start_law

    def __init__(self, chain: Any) -> None:
        if np.log(np.arange(1, chain.n + 1)).sum() > np.log(MOST_STATES):
            raise too_large(f"{chain!r} has too many states (the limit is {MOST_STATES:,})")
        super().__init__(chain)
        self.coverage = ""

    def law_and_error(self) -> tuple[np.ndarray, float]:
        return self._random_law("x0", len(self.states())), ROUNDOFF

    def _start_or_worst(self, x0: Any) -> np.ndarray:
        return self.start_law("x0", self.state(0) if x0 is None else x0)  # all starts are alike
