"""The errors that callers tell apart from bad input, and helpers that word them."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# An option as a message gives it in Python, with any remark on its flag in parentheses.
_KEYWORD = re.compile(
    r"\b(format|sep|header|columns|weight|loops|normalize|transpose|directed|largest_component)="
    r"""(True|False|None|'[^']*'|"[^"]*"|(?=[\s,;)]|$))(?: \([^()]*--[^()]*\))?"""
)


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


@contextmanager
def options_written(write: Callable[[str, Any], str]) -> Iterator[None]:
    """Put the keywords that a refusal names in the form ``write(name, value or None)``."""

    def rewrite(match: re.Match[str]) -> str:
        if match.group(1, 2) == ("weight", "None"):
            return write("ignore_weights", True)
        return write(match[1], ast.literal_eval(match[2] or "None"))

    try:
        yield
    except ValueError as error:
        if error.__cause__ is None:  # a script's own error is about its Python
            error.args = (_KEYWORD.sub(rewrite, str(error)),)
        raise
