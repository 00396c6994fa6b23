"""How kernel code is compiled, dispatched and cached."""

import contextlib
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import overload, overload_method, register_jitable

from .parts import PartCompiler, collector_paused

F = TypeVar("F", bound=Callable[..., Any])
Constant = tuple[tuple[()], ...]

# Kernels allocate nothing, so they are built without reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_INLINED = {**_OPTIONS, "forceinline": True, "pipeline_class": PartCompiler}
METHODS: dict[str, Callable[..., Any]] = {}
_dispatchers: dict[tuple[Any, ...], Any] = {}
_lock = threading.Lock()


def constant(value: int) -> Constant:
    """A small number, or a flag, that is known when compiling: kernels read it with `len`.

    It takes no room, so it costs nothing to pass.
    """
    return ((),) * value


def inline(function: F) -> F:
    """Make a function callable from kernels, and inline it into its caller."""
    return register_jitable(**_INLINED)(function)


def by_site(one: F, many: Callable[..., Any]) -> F:
    """Join two inline functions. `one` is called if the argument `v` is an integer, else `many`."""
    place = list(inspect.signature(one).parameters).index("v")

    def either(*args: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    @overload(either, strict=False, jit_options=cast(Any, _INLINED))
    def resolve(*args: Any) -> Any:
        chosen = one if isinstance(args[place], types.Integer) else many
        return lambda *args: chosen(*args)

    return cast(F, either)


def method(function: F) -> F:
    """Make a method of a `NamedTuple` callable from kernels.

    The class is part of the tuple's Numba type, so the call is resolved when the driver is
    compiled, and the result can be cached. Passing functions as arguments would defeat the cache.
    Methods of one name must take the same number of arguments.
    """
    if function.__name__ not in METHODS:
        METHODS[function.__name__] = function
        declare(function, overload_method, jit_options=_INLINED)
    return function


def declare(function: Callable[..., Any], overloader: Any, **options: Any) -> None:
    """Teach one of Numba's targets the methods that are named like `function`."""

    # Numba looks at fields before it looks at BaseTuple, so no field of any tuple is hidden.
    # Its CUDA target does not: there, no field that is read may be named like any method.
    @overloader(types.BaseTuple, function.__name__, strict=False, **options)
    @functools.wraps(function)
    def resolve(self: Any, *args: Any) -> Any:
        return getattr(getattr(self, "instance_class", None), function.__name__, None)


def require_jit() -> None:
    """Refuse to go on with Numba's compiler switched off, since kernels cannot run as Python."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise ValueError(
            "NUMBA_DISABLE_JIT is set, but simulations run only as compiled code: "
            "unset it, and start Python again"
        )


def compiled(function: Callable[..., Any], *args: Any, cache: bool = True) -> Any:
    """Return `function` compiled for the types of `args`. It runs without the GIL."""
    require_jit()
    key = function, _outline(args)
    with _lock:
        if key not in _dispatchers:
            signature = tuple(numba.typeof(arg) for arg in args)
            if (function, signature) not in _dispatchers:
                _dispatchers[function, signature] = _dispatcher(function, signature, cache)
            _dispatchers[key] = _dispatchers[function, signature]
        return _dispatchers[key]


def _outline(value: Any) -> Any:
    """All that decides a value's Numba type. It takes a tenth of the time of `numba.typeof`."""
    kind = type(value)
    if kind is np.ndarray:
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return kind, *map(_outline, value)
    if kind in (bool, float) or (kind is int and value.bit_length() < 64):
        return kind
    return numba.typeof(value)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Compile `function` for these arguments, and call it."""
    return compiled(function, *args)(*args)


class _Cache(FunctionCache):
    """Numba's cache on disk. Where it is damaged or cannot be written, the kernel is compiled."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # empties this kernel's index, so that it can be saved again
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # it reads the index too, which may still be damaged
            super().save_overload(sig, data)


def _dispatcher(function: Any, signature: tuple[Any, ...], cache: bool) -> Any:
    # Numba's cache notices edits only in the cached function's own file, ignores bounds checking,
    # and can mix up entries that two processes or machines add at once. A name of its own for each
    # (sources, setting, processor, signature) avoids all three.
    checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
    processor = cpu_target.target_context.codegen().magic_tuple()
    stamp = repr((source_hash(), checked, processor, signature))
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{hashlib.sha256(stamp.encode()).hexdigest()[:20]}"
    options: dict[str, Any] = {**_OPTIONS, "nogil": True, "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(renamed, **options)
    if cache:
        with contextlib.suppress(RuntimeError, OSError):  # no writable folder
            dispatcher._cache = _Cache(renamed)
    with collector_paused():
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def source_hash(*others: Path) -> str:
    """A hash of the Python files of the kernels, and of any other folders."""
    folders = Path(__file__).parent, *others
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
