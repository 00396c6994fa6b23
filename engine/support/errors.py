"""The errors that callers tell apart from bad input, and helpers that word them."""

from collections.abc import Iterator
from contextlib import contextmanager


class TooLargeError(ValueError):
    """An exact answer would cost too much, or rounding leaves it in doubt."""


class NoMeetingError(ValueError):
    """The copies did not meet in the steps that a pilot may take, so no bound can be had."""


class NoScopeError(ValueError):
    """The chain lacks what this kind of answer needs."""


class NoRoomError(ValueError):
    """The work would not fit in this machine's memory."""


def too_large(cause: str) -> TooLargeError:
    """Return the refusal of an exact answer, with its remedy."""
    return TooLargeError(
        f"no exact answer: {cause}; use a smaller case, or simulate with engine.meeting_times"
    )


def exit_message(stop: SystemExit) -> str:
    """Word a `sys.exit` in a user's step as an error, since the job has not finished."""
    return f"the chain's code called sys.exit({stop.code!r}): remove that call"


@contextmanager
def prefixed(words: str) -> Iterator[None]:
    """Put `words` before the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{words}{error}") from error.__cause__
