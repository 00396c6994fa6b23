"""What the operations of this folder share: how one is declared, and how it emits LLVM IR."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import Signature
from numba.extending import intrinsic

Value: TypeAlias = Any  # of LLVM IR

I1, I32, I64 = (ir.IntType(size) for size in (1, 32, 64))


class Emitter:
    """LLVM's IR builder, whose methods it has, with the types of the operation being emitted."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context = context
        self.builder = builder
        self.kinds = signature.args  # Numba's types of the arguments
        self.result = signature.return_type
        self.on_cpu = "cuda" not in type(context).__name__.lower()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    @property
    def result_type(self) -> Any:
        """LLVM's type for `result`."""
        return self.context.get_value_type(self.result)

    def fields(self, kind: Any, array: Value = None) -> Any:
        """The fields of an array, to read or to set. Those of a new one are zero."""
        return self.context.make_array(kind)(self.context, self.builder, array)

    def address(self, array: Value, index: Value, count: int = 1, kind: Any = None) -> Value:
        """Point at `array[index]`, the first of `count` items; honours Numba's bounds checks.

        The array has the type `kind`, or else that of the first argument. The index has 64 bits, or
        else the type of the second.
        """
        kind = self.kinds[0] if kind is None else kind
        fields = self.fields(kind, array)
        if index.type != I64:
            index = self.context.cast(self.builder, index, self.kinds[1], types.int64)
        if self.context.enable_boundscheck:
            for end in index, self.add(index, I64(count - 1)):
                cgutils.do_boundscheck(self.context, self.builder, end, fields.nitems)
        if hasattr(kind, "place"):  # its items are not side by side: see `gpu/layout.py`
            index = kind.place(self.builder, index, count)
        return self.gep(fields.data, [index])

    def array_at(self, first: Value, length: Value) -> Value:
        """The 1-D array that is the result, with no owner, from a pointer to its first item."""
        array = self.fields(self.result)
        array.data = self.bitcast(first, array.data.type)
        array.nitems = length
        array.itemsize = I64(self.result.dtype.bitwidth // 8)
        array.shape = cgutils.pack_array(self.builder, [length])
        array.strides = cgutils.pack_array(self.builder, [array.itemsize])
        return array._getvalue()

    def llvm(self, name: str, result: Any, *args: Value) -> Value:
        """Call one of LLVM's intrinsic functions."""
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}"), args)

    def shuffle(self, a: Value, b: Value, order: Iterable[int]) -> Value:
        """The vector of the lanes in `order`, where those of `b` are numbered after `a`'s."""
        places = list(order)
        return self.shuffle_vector(a, b, ir.VectorType(I32, len(places))(places))

    def unpredictable(self, condition: Value, yes: Value, no: Value) -> Value:
        """A choice between scalars that LLVM will not turn into a branch."""
        choice = self.select(condition, yes, no)
        choice.set_metadata("unpredictable", self.module.add_metadata([]))
        return choice


def operation(typing: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make an operation of compiled code from a function that emits it.

    `typing` is the type of the result, or a signature to which the arguments are converted, or a
    function from the arguments' types to one of those. The emitting function takes an `Emitter` and
    the arguments. It returns the result, or a list of its items if that is a tuple.
    """

    def declare(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Value:
            value = emit(Emitter(context, builder, signature), *args)
            if isinstance(value, list):
                return context.make_tuple(builder, signature.return_type, value)
            return value

        @functools.wraps(emit)
        def definition(_: Any, *kinds: Any) -> Any:
            typed = typing if isinstance(typing, types.Type | Signature) else typing(*kinds)
            return (typed if isinstance(typed, Signature) else typed(*kinds)), lower

        return intrinsic(prefer_literal=True)(definition)

    return declare
