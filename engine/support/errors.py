"""Errors that callers tell apart from bad input."""


class TooLargeError(ValueError):
    """An exact answer would cost too much, or rounding leaves it in doubt."""


class NoMeetingError(ValueError):
    """The copies did not meet in the steps that a pilot may take, so no bound can be had."""


class NoScopeError(ValueError):
    """The chain lacks what this kind of answer needs."""
