"""Errors that callers tell apart from bad input."""


class TooLargeError(ValueError):
    """An exact answer would cost too much, or rounding leaves it in doubt."""
