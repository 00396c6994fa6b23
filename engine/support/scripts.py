"""Running a user's script."""

import contextlib
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.support.files import locate


def split(script: str, folder: Path | None) -> tuple[Path, str]:
    """Return the file of ``FILE.py`` or ``FILE.py:NAME``, and NAME or else "chain"."""
    name = "chain"
    if ":" in script and not script.lower().endswith(".py"):
        script, name = script.rsplit(":", 1)
    return locate(script, folder), name


def load(script: str, folder: Path | None = None) -> Any:
    """Run a Python file to get your own chain. It is NAME in ``FILE.py:NAME``, or ``chain``."""
    path, name = split(script, folder)
    with as_script(path, f"{path} could not be run:"):
        names = runpy.run_path(str(path))
    if name not in names:
        raise ValueError(
            f"{path} defines no {name!r}: write {name} = engine.CustomChain(...) in it"
        )
    return names[name]


@contextlib.contextmanager
def as_script(path: Path, failure: str) -> Iterator[None]:
    """Set `sys.path` and `sys.argv` as ``python path`` does. Errors begin with `failure`.

    The modules beside the script are forgotten afterwards. Another script then gets its own module
    of the same name, an edit takes effect, and workers are sent their functions by value.
    """
    folder = path.resolve().parent
    loaded = set(sys.modules)
    argv = sys.argv
    sys.path.insert(0, str(folder))
    sys.argv = [str(path)]
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{failure} {type(error).__name__}: {error}") from error
    finally:
        new = sys.modules.keys() - loaded
        beside = {name for name in new if _is_in(folder, name)}
        for name in new:
            if name.partition(".")[0] in beside:
                del sys.modules[name]
        with contextlib.suppress(ValueError):  # the script may have removed it
            sys.path.remove(str(folder))
        sys.argv = argv


def _is_in(folder: Path, name: str) -> bool:
    """Whether this loaded module or package lies directly in `folder`."""
    spec = getattr(sys.modules[name], "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    return any(place and Path(place).parent == folder for place in places or ())
