"""A Griffe extension that shows docstrings as `help()` does, with the shared text filled in."""

import griffe

import engine
from engine.support.docstrings import public

FILLED_IN = {
    f"{value.__module__}.{value.__qualname__}": value.__doc__
    for value in public(getattr(engine, name) for name in engine.__all__)
}


class FilledIn(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring and obj.path in FILLED_IN:
            obj.docstring.value = FILLED_IN[obj.path]
