"""The old entry to coupling from the past."""

from typing import Any

from engine.chains.from_the_past import Sampler


def from_the_past(chain: Any, batch: Any, first: int, most: int, coupling: str) -> Any:
    return Sampler(chain.exact_sampler().chain, coupling).draw(batch, first, most)
