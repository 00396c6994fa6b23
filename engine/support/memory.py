"""Refusing work that would not fit in memory."""

from engine.support.errors import NoRoomError
from engine.support.machine import free_memory

_UNCHECKED_BYTES = 1 << 26  # smaller requests are not worth a system call


def require_memory(what: str, needed: float) -> None:
    """Refuse to allocate `needed` bytes for `what` if this process cannot have them."""
    if needed < _UNCHECKED_BYTES:
        return
    if needed > (free := free_memory()):
        raise NoRoomError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free: ask for less, or use a larger machine or allocation"
        )
