"""Compiles a user's frozen functions, and puts what goes wrong in the user's terms."""

import contextlib
import functools
import itertools
import linecache
import operator
import re
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import compiler, errors, ir
from numba.extending import is_jitted

from engine._kernels.chains.custom.rng import RNG_TYPE
from engine._kernels.chains.custom.scheme import RunawayError, jit
from engine._kernels.chains.custom.variates import OFFERED
from engine._kernels.jit import require_jit
from engine._kernels.parts import collector_paused
from engine.chains.custom.freezing import digest, freeze

ROLES = {
    "step": ("x", "rng", "params"),
    "coupled_step": ("x", "y", "rng", "params"),
    "initial": ("rng", "params"),
    "stationary": ("rng", "params"),
    "statistic": ("x", "params"),
    "h": ("x", "params"),
    "metric": ("x", "y", "params"),
}
_PLACE = re.compile(r'File "(.+?)", line (\d+)|(?:During: .* at|Raised from) (.+) \((\d+)')
_NOISE = re.compile(r"Failed in |During:|File |Internal error|Invalid use of type|No implement")
_MISUSED_RNG = re.compile(
    r"custom[/\\](variates|elementwise|folding)\.py"
    r"|(BoundFunction|Function\(<function Variates\.).*Rng\("
)
_RNG_NAME = re.compile(r"\w*Rng\(.*?\)")
_WRITERS = {"fill", "itemset", "put", "putmask", "place", "copyto", "put_along_axis"}
_WAY_OUT = "Mend that line, or run it as plain Python with CustomChain(..., compile=False)."
_MEND = "that makes a new array and leaves the state unchanged. Write {0}[:] = ... or {0}[i] = ..."
_compiled: dict[tuple[str, str], "Compiled"] = {}


class CompileError(ValueError):
    """A user's function cannot be compiled for these types."""


class OutOfRangeError(ValueError, IndexError):
    """A user's function read or wrote outside an array."""


class Compiled:
    """A frozen function and its helpers. `role` is the argument that it was passed as."""

    def __init__(self, role: str, function: Any) -> None:
        require_jit()
        self.role = role
        self._parts: list[Any] = []
        self._sites: dict[Any, int] = {}
        self.dispatcher = freeze(function, self._add)

    def _add(self, function: Any) -> Any:
        # `rewriting.py` in the kernels reads these two.
        function.sites = self._sites
        function.is_step = self.role == "step" and not self._parts
        self._parts.append(jit(function))
        return self._parts[-1]

    def require(self, params: Any, dtype: Any, rng: Any = RNG_TYPE) -> None:
        """Refuse a function that cannot do the work of its role, on states of this type."""
        is_step = self.role in ("step", "coupled_step")
        state = types.Array(numba.from_dtype(dtype), 1, "C", readonly=not is_step)
        kinds = {"x": state, "y": state, "rng": rng, "params": numba.typeof(params)}
        result = self._compile(*(kinds[name] for name in ROLES[self.role]))
        returned = result.signature.return_type
        if not is_step:
            if wanted := _wanted_instead(self.role, returned):
                raise self._error(f"returns {returned}", f"return {wanted}")
            return
        if returned != types.none:
            raise self._error("returns a value", "change the state in place, and return nothing")
        if dtype == np.int64 and (place := self._truncation(result, set())):
            remedy = "write int(...) if that is meant, or keep the state fit for real numbers"
            raise self._error("stores a real number in an integer array", remedy, place)
        for part in self._parts:
            self._require_in_place(part)

    def _require_in_place(self, part: Any) -> None:
        """Refuse compiled code that assigns to an array argument, and then never reads it."""
        code = part.py_func.__code__
        for signature in part.signatures:
            for name, kind in zip(code.co_varnames, signature, strict=False):
                is_array = isinstance(kind, types.Array) and kind.mutable
                if is_array and (lines := _lost_lines(part.py_func, name)):
                    place = code.co_filename, lines[0]
                    raise self._error(f"rebinds its argument {name}", _MEND.format(name), place)

    def _compile(self, *signature: Any) -> Any:
        try:
            with collector_paused():
                self.dispatcher.compile(signature)
        except Exception as error:  # Numba lets errors of many classes through
            text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
            refusal = self._error("cannot be compiled", _cause(text), self._faulty_line(text))
            raise CompileError(f"{refusal}\n{_WAY_OUT}") from None
        return self.dispatcher.overloads[signature]

    def _faulty_line(self, text: str) -> tuple[str, int] | None:
        """The innermost line of the user's code that Numba's message names."""
        codes = [part.py_func.__code__ for part in self._parts]
        for match in _PLACE.finditer(text):
            file = match[1] or match[3]
            line = int(match[2] or match[4])
            for code in codes:  # Numba shortens paths
                lines = {number for *_, number in code.co_lines()}
                if code.co_filename.endswith(file.lstrip("./\\")) and line in lines:
                    return code.co_filename, line
        return None

    def _error(self, fault: str, detail: str, place: tuple[str, int] | None = None) -> CompileError:
        code = self.dispatcher.py_func.__code__
        file, line = place or (code.co_filename, code.co_firstlineno)
        linecache.checkcache(file)
        source = linecache.getline(file, line).strip()
        shown = f"\n    {source}" if source else ""
        return CompileError(f"{self.role} {fault} at {file}, line {line}: {detail}{shown}")

    def _truncation(self, result: Any, seen: set[int]) -> tuple[str, int] | None:
        """Where compiled code, or a helper that it calls, puts reals in an integer array."""
        if id(result) in seen:
            return None
        seen.add(id(result))
        kinds = result.type_annotation.typemap
        for block in result.type_annotation.blocks.values():
            for statement in block.body:
                if _truncates(statement, kinds):
                    return statement.loc.filename, statement.loc.line
        for node, call in result.type_annotation.calltypes.items():
            if isinstance(node, ir.Expr) and node.op == "call":
                helper: Any = getattr(kinds[node.func.name], "dispatcher", None)
                if helper in self._parts:
                    exact = helper.overloads.get(tuple(call.args))
                    for version in [exact] if exact else helper.overloads.values():
                        if place := self._truncation(version, seen):
                            return place
        return None


def compiled(role: str, function: Any) -> Compiled:
    """Return the compiled form of a frozen function, which equal code shares."""
    key = role, digest(function, located=True)
    if key not in _compiled:
        _compiled.setdefault(key, Compiled(role, function))
    return _compiled[key]


@contextlib.contextmanager
def blaming(role: str) -> Iterator[None]:
    """Name the user's function in the errors that it raises while it runs."""
    try:
        yield
    except IndexError as error:
        raise OutOfRangeError(
            f"{role} used an index out of range ({error}): check the starts and params against "
            "the arrays that it indexes"
        ) from None
    except RunawayError:
        raise runaway(role) from None
    except (ArithmeticError, AssertionError, LookupError, ValueError, errors.NumbaError) as error:
        raise ValueError(f"{role} raised {type(error).__name__}: {error}") from None


def runaway(role: str) -> ValueError:
    """The error for a state that has left the range of numbers."""
    return ValueError(
        f"{role} made a state that is infinite or NaN, or an integer beyond 2**62, which may "
        "have overflowed: look for a chain that diverges, or for arithmetic such as log(0)"
    )


def _cause(text: str) -> str:
    """The line of Numba's message that says what is wrong."""
    if "readonly" in text and re.search("setitem|Cannot modify", text):
        return "it changes a read-only array, such as one in params, which all runs share"
    if _MISUSED_RNG.search(text):
        return f"rng offers {OFFERED}. Those of integers must be integers"
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    cause = next((line for line in lines if not _NOISE.match(line)), "Numba does not support it")
    cause = cause.partition(" Raised from")[0]
    cause = _RNG_NAME.sub(f"rng, which offers {OFFERED}" if "attribute" in cause else "rng", cause)
    return re.sub("^>>> ", "Numba has no ", cause)[:240]


def _wanted_instead(role: str, kind: Any) -> str:
    """What a function in this role must return, or "" if that `kind` will do."""
    entry = getattr(kind, "dtype", None)
    if role in ("initial", "stationary"):
        is_state = getattr(kind, "ndim", 1) == 1 and _is_number(entry)
        return "" if is_state else "a 1-D array of numbers"
    if role == "h":
        are_numbers = all(map(_is_number, getattr(kind, "types", [entry or kind])))
        return "" if are_numbers else "a number or a vector of numbers"
    return "" if _is_number(kind) else "one number"


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean)


def _is_real(kind: Any) -> bool:
    if hasattr(kind, "types"):  # a tuple
        return any(map(_is_real, kind.types))
    kind = getattr(kind, "type", kind) if isinstance(kind, types.Optional) else kind
    return isinstance(getattr(kind, "dtype", kind), types.Float)


def _holds_integers(kind: Any) -> bool:
    kind = getattr(kind, "array_type", kind)  # of x.flat
    return isinstance(kind, types.Array) and isinstance(kind.dtype, types.Integer)


def _truncates(statement: Any, kinds: Any) -> bool:
    """Whether a statement of Numba's IR stores reals in integers: by index, in place or by call."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        target = kinds[statement.target.name]
        return _holds_integers(target) and _is_real(kinds[statement.value.name])
    node: Any = getattr(statement, "value", None)
    if not isinstance(node, ir.Expr):
        return False
    if node.op == "inplace_binop":
        real = _is_real(kinds[node.rhs.name]) or node.fn is operator.itruediv
        return real and _holds_integers(kinds[node.lhs.name])
    if node.op != "call":
        return False
    callee = kinds[node.func.name]
    args = [kinds[arg.name] for arg in node.list_vars()[1:]]
    key = getattr(callee, "typing_key", None)
    if isinstance(key, np.ufunc):  # with an output array
        whole = any(set(loop) <= set("lq->?") for loop in key.types) and key is not np.divide
        real = not whole or any(map(_is_real, args[: key.nin]))
        return real and any(map(_holds_integers, args[key.nin :]))
    args = [callee.this, *args] if isinstance(callee, types.BoundFunction) else args
    name = key[-1] if isinstance(key, tuple) else getattr(key, "__name__", str(key))
    writes = str(name).rpartition(".")[2] in _WRITERS
    return writes and _holds_integers(args[0]) and any(map(_is_real, args[1:]))


@functools.cache  # the function is frozen, and reading its code takes longer than a small job
def _lost_lines(function: Any, name: str) -> list[int]:
    """The lines that assign to an argument, if its new value is never read.

    That leaves the caller's array as it was. No run can show it: a step that loses only a part of
    its work still moves, and is simply another chain than the one that was meant.
    """
    for inner in function.__code__.co_consts:
        if name in getattr(inner, "co_freevars", ()) and inner.co_name != "<listcomp>":
            return []  # an inner function may read it at any time
    blocks = compiler.run_frontend(function).blocks
    assigned = [(each, block) for block in blocks.values() for each in block.find_insts(ir.Assign)]
    temporaries = {each.target.name: each.value for each, _ in assigned if each.target.is_temp}
    helper_lines = {each.loc.line for each, _ in assigned if _is_helper(each.value)}
    lines = set()
    suspects = []
    for each, block in assigned:
        if each.target.unversioned_name != name or isinstance(each.value, ir.Arg):
            continue
        value = temporaries.get(each.value.name) if isinstance(each.value, ir.Var) else each.value
        op = getattr(value, "op", "")
        if op != "inplace_binop":
            lines.add(each.loc.line)
            # In `x = helper(x)` the helper may have changed x in place, and returned it.
            if op == "binop" or each.loc.line not in helper_lines:
                suspects.append((each, block))

    def reads(statement: Any) -> bool:
        names = (var.unversioned_name for var in statement.list_vars())
        return statement.loc.line not in lines and name in names

    return [each.loc.line for each, at in suspects if not any(map(reads, _after(each, at, blocks)))]


def _is_helper(value: Any) -> bool:
    return isinstance(value, ir.Global | ir.FreeVar) and is_jitted(value.value)


def _after(statement: Any, block: Any, blocks: dict[int, Any]) -> list[Any]:
    """The statements that may run after one in this block."""
    labels = list(block.terminator.get_targets())
    for label in labels:
        labels += set(blocks[label].terminator.get_targets()) - set(labels)
    rest = itertools.dropwhile(lambda each: each is not statement, block.body)
    return [*rest, *(each for label in labels for each in blocks[label].body)]
