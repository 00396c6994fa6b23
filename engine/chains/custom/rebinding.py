"""Finds `x = ...` where `x` is an argument, which leaves the caller's array as it was.

This reads bytecode because no run can show it: a step that loses only a part of its work still
moves, and is simply another chain than the one that was meant.
"""

import dis
import functools
from types import FunctionType

from numba.extending import is_jitted

from engine.chains.custom.freezing import references

REMEDY = "that makes a new array and leaves the state unchanged. Write {0}[:] = ... or {0}[i] = ..."
_NO_FALL_THROUGH = ("RETURN_", "RAISE_", "JUMP_FORWARD", "JUMP_BACKWARD")


@functools.cache  # the function is frozen, and reading its code takes longer than a small job
def lost_assignments(function: FunctionType) -> tuple[tuple[str, int], ...]:
    """The name and the line of each assignment to an argument whose value is never read."""
    found = []
    code = function.__code__
    ops = list(dis.get_instructions(code))
    helpers = [name for name, value in references(function).items() if is_jitted(value)]
    helper_lines = {_line(op) for op in ops if op.argval in helpers}
    for name in code.co_varnames[: code.co_argcount]:
        stores = [
            i
            for i, op in enumerate(ops)
            if name in _names(op, "STORE") and not _is_augmented(ops[i - 1])
        ]
        lines = {_line(ops[i]) for i in stores}
        for i in stores:
            # In `x = helper(x)` the helper may have changed x in place, and returned it.
            is_handed_back = ops[i - 1].opname != "BINARY_OP" and _line(ops[i]) in helper_lines
            is_read = any(
                name in _names(op, "LOAD") and _line(op) not in lines for op in _reached(ops, i)
            )
            if not (is_handed_back or is_read):
                found.append((name, _line(ops[i])))
    return tuple(found)


def _line(op: dis.Instruction) -> int:
    return (op.positions and op.positions.lineno) or 0


def _is_augmented(op: dis.Instruction) -> bool:
    """Whether this is the sum in `x += ...` or the like, which works in place."""
    return op.opname == "BINARY_OP" and op.argrepr.endswith("=")


def _names(op: dis.Instruction, action: str) -> list[str]:
    """The local names that an instruction loads or stores. From Python 3.13 it may do both."""
    if "_FAST" not in op.opname:
        return []
    actions = [word for word in op.opname.split("_") if word in ("LOAD", "STORE")]
    names = op.argval if isinstance(op.argval, tuple) else (op.argval,)
    return [name for done, name in zip(actions, names, strict=False) if done == action]


def _reached(ops: list[dis.Instruction], first: int) -> list[dis.Instruction]:
    """The instructions that may run from number `first` on."""
    numbers = {op.offset: i for i, op in enumerate(ops)}
    seen: set[int] = set()
    waiting = [first]
    while waiting:
        i = waiting.pop()
        if i in seen or i == len(ops):
            continue
        seen.add(i)
        if ops[i].opcode in dis.hasjrel:
            waiting.append(numbers[ops[i].argval])
        if not ops[i].opname.startswith(_NO_FALL_THROUGH):
            waiting.append(i + 1)
    return [ops[i] for i in seen]
