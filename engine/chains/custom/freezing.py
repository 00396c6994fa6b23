"""Snapshots of a user's functions and parameters, which later edits cannot reach."""

import builtins
import collections
import dis
import functools
import hashlib
import random
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from engine._kernels.chains.custom.variates import OFFERED

_LIBRARIES = {"numpy", "numba", "scipy", "builtins", "math", "cmath", "operator", "_operator"}
_INSTALLED = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
    str(Path(__file__).parents[2] / "__init__.py"),
)
_GENERATORS = random.Random, np.random.RandomState, np.random.Generator


def frozen_params(value: Any, name: str = "params") -> Any:
    """Return numbers, read-only 64-bit copies of arrays, and tuples of those."""
    if isinstance(value, tuple):
        items = [frozen_params(item, f"{name}[{i}]") for i, item in enumerate(value)]
        return _tuple_like(value, items)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} is a {type(value).__name__} that is no number or rectangular array of "
            "numbers: pass those, or tuples of them"
        )
    dtype = {"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64)
    if array.dtype.kind == "u" and array.max(initial=0) >= 1 << 63:
        dtype = np.uint64
    array = _read_only(array.astype(dtype))
    return array if array.ndim else array[()]


def freeze(value: Any, finish: Callable[[Any], Any] = lambda function: function) -> Any:
    """Copy a function with all that it refers to. `finish` is applied to it and to each helper."""
    copies: dict[Any, Any] = {}

    def copy(value: Any, names: set[str], within: tuple[Any, ...] = ()) -> Any:
        value = value.py_func if is_jitted(value) else value
        if isinstance(value, np.ndarray):
            return _read_only(value)
        if isinstance(value, tuple):
            return _tuple_like(value, [copy(item, names, within) for item in value])
        if _is_library(value) or any(value is module for module in within):
            return value
        if isinstance(value, ModuleType):
            module = ModuleType("<frozen>")  # a name that cannot be imported is pickled by value
            for name in sorted(names & vars(value).keys()):
                setattr(module, name, copy(vars(value)[name], names, (*within, value)))
            return module
        if isinstance(value, FunctionType):
            return copies[value] if value in copies else copy_function(value)
        return value

    def copy_function(function: FunctionType) -> Any:
        code = function.__code__
        known = references(function)
        names = {name for part in _codes(code) for name in part.co_names}
        # C code that imports a module, as NumPy's methods do, looks up its caller's builtins.
        scope: dict[str, Any] = {"__name__": "__main__", "__builtins__": vars(builtins)}
        cells = {name: CellType() for name in code.co_freevars}
        defaults = copy(function.__defaults__, names)
        clone = FunctionType(code, scope, function.__name__, defaults, tuple(cells.values()))
        clone.__kwdefaults__ = function.__kwdefaults__ and dict(function.__kwdefaults__)
        copies[function] = finish(clone)  # before its helpers, which may call it
        _refuse_other_generators(code, known)
        for name, value in known.items():
            if name in cells:
                cells[name].cell_contents = copy(value, names)
            else:
                scope[name] = copy(value, names)
        return copies[function]

    return copy(value, set())


def digest(value: Any, *, located: bool = False, frozen: bool = True) -> str:
    """A hash of functions and values. File names and lines count only if `located`.

    Code that is not `frozen` still refers to whole packages, of which only the names count.
    """
    seen: dict[Any, int] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if value is None or isinstance(value, int | float | complex | str | bytes):
            return repr(value)
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [describe(item) for item in value]
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, dict):
            return [(repr(name), describe(item)) for name, item in value.items()]
        if isinstance(value, CodeType):
            place = (value.co_filename, list(value.co_lines())) if located else ()
            names = value.co_argcount, value.co_names, value.co_varnames, value.co_freevars
            return value.co_code, value.co_exceptiontable, names, describe(value.co_consts), place
        is_named = _is_library(value) or (not frozen and _is_installed(value))
        if is_named and hasattr(value, "__name__"):
            return getattr(value, "__module__", None), value.__name__
        if isinstance(value, FunctionType | ModuleType):
            if value in seen:
                return seen[value]
            seen[value] = len(seen)
            if isinstance(value, ModuleType):
                return describe({k: v for k, v in vars(value).items() if not k.startswith("__")})
            parts = value.__code__, value.__defaults__, value.__kwdefaults__, references(value)
            return describe(parts)
        try:
            return cloudpickle.dumps(value)
        except Exception:  # such a value cannot be compiled either, and that error says where
            return id(value)

    return hashlib.sha256(repr(describe(value)).encode()).hexdigest()


def _read_only(array: np.ndarray) -> np.ndarray:
    array = np.array(array, order="C")
    array.setflags(write=False)
    return array


def _tuple_like(model: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    fields = getattr(model, "_fields", None)
    return _record(fields)(*items) if fields else tuple(items)


@functools.cache
def _record(fields: tuple[str, ...]) -> Any:
    """Numba tells named tuples apart by name, so it would mix up two versions of a user's class."""
    return collections.namedtuple(f"Record_{digest(fields)[:12]}", fields)


def _is_library(value: Any) -> bool:
    """Whether this is a module or function that Numba has its own version of, if any."""
    is_module = isinstance(value, ModuleType)
    name = str(value.__name__ if is_module else getattr(value, "__module__", ""))
    home = name.partition(".")[0]
    if name == "engine.couplings":
        return True
    return home in _LIBRARIES or (is_module and home in sys.stdlib_module_names)


def _is_installed(value: Any) -> bool:
    """Whether this is a module or function of any package that the user did not write."""
    if isinstance(value, FunctionType):
        return value.__code__.co_filename.startswith(_INSTALLED)
    return isinstance(value, ModuleType) and str(vars(value).get("__file__")).startswith(_INSTALLED)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def references(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function reads, where they are defined."""
    found = {
        op.argval: function.__globals__[op.argval]
        for code in _codes(function.__code__)
        for op in dis.get_instructions(code)
        if op.opname == "LOAD_GLOBAL" and op.argval in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            raise ValueError(
                f"{function.__name__} uses {name}, which is not defined yet: define it before "
                "building the chain"
            ) from None
    return found


def _refuse_other_generators(function: CodeType, known: dict[str, Any]) -> None:
    """Numba would compile them, but their draws would be neither seeded nor shared."""
    for code in _codes(function):
        value = None
        for op in dis.get_instructions(code):
            if op.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = known.get(op.argval)
            elif op.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = getattr(value, op.argval, None)
            else:
                value = None
            owner = getattr(value, "__self__", value)
            if value is random or value is np.random or isinstance(owner, _GENERATORS):
                line = op.positions.lineno if op.positions else code.co_firstlineno
                raise ValueError(
                    f"{function.co_name} draws from another generator at {code.co_filename}, line "
                    f"{line}: use rng, which offers {OFFERED}"
                )
