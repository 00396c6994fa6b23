"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), on vectors of counters.

Its rounds are emitted directly, since LLVM would not unroll them for wide vectors. A *layout* says
how a vector holds their 32-bit words, and both layouts give the same numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ..intrinsics import processor
from ..intrinsics.emit import Emitter, Value, operation
from ..intrinsics.vector_type import filled, operands

_LOW = 0xFFFFFFFF


class _Spaced:
    """Each word is the low half of a 64-bit lane, with junk above it."""

    def __init__(self, code: Emitter) -> None:
        self.code = code

    def split(self, whole: Any, side: int) -> tuple[Any, Any]:
        """The low and high words of 64-bit lanes. `side` is 0 for a and b, and 1 for c and d."""
        return whole, self.code.lshr(whole, filled(whole, 32))

    def product(self, words: Any, factor: int) -> tuple[Any, Any]:
        """The low and high words of each product."""
        return self.split(_times(self.code, words, factor), 0)

    def joined(self, low: Any, high: Any, side: int) -> Any:
        """The inverse of `split`."""
        code = self.code
        return code.or_(code.and_(low, filled(low, _LOW)), code.shl(high, filled(high, 32)))


class _Packed(_Spaced):
    """Each word is a 32-bit lane. That takes half the registers, which AVX2 is short of.

    Even and odd lanes are multiplied apart, and the one instruction that collects the products'
    words exchanges the middle two of every four lanes. A round sends the products of each side to
    the other, so the exchange costs nothing if the two sides' orders differ by just that.
    """

    # For each side, the counter in each of eight lanes. These two are the cheapest to split into.
    _ORDERS = (0, 1, 4, 5, 2, 3, 6, 7), (0, 4, 1, 5, 2, 6, 3, 7)

    def _order(self, side: int, count: int) -> list[int]:
        return [first + j for first in range(0, count, 8) for j in self._ORDERS[side]]

    def _view(self, vec: Any, bits: int) -> Any:
        count = vec.type.count * vec.type.element.width // bits
        return self.code.bitcast(vec, ir.VectorType(ir.IntType(bits), count))

    def split(self, whole: Any, side: int) -> tuple[Any, Any]:
        words = self._view(whole, 32)
        order = self._order(side, whole.type.count)
        low, high = (self.code.shuffle(words, words, (2 * j + k for j in order)) for k in (0, 1))
        return low, high

    def product(self, words: Any, factor: int) -> tuple[Any, Any]:
        count = words.type.count
        lanes = super().split(self._view(words, 64), 0)
        even, odd = (self._view(_times(self.code, part, factor), 32) for part in lanes)
        order = [first + j for first in range(0, count, 4) for j in (0, 2, count, count + 2)]
        low, high = (self.code.shuffle(even, odd, (j + k for j in order)) for k in (0, 1))
        return low, high

    def joined(self, low: Any, high: Any, side: int) -> Any:
        count = low.type.count
        order = self._order(side, count)
        places = (order.index(j) + k for j in range(count) for k in (0, count))
        return self._view(self.code.shuffle(low, high, places), 64)


def _times(code: Emitter, lanes: Any, factor: int) -> Any:
    """The low word of each 64-bit lane, times `factor`."""
    return code.mul(code.and_(lanes, filled(lanes, _LOW)), filled(lanes, factor))


@operation(lambda key, position, run: types.UniTuple(run, 2))
def philox(code: Emitter, key: Value, position: Value, run: Value) -> list[Value]:
    """Two random 64-bit words a lane. `run` is a vector; the others may be scalars."""
    packs = code.on_cpu and processor.REGISTER_BITS == 256 and run.type.count % 16 == 0
    layout = (_Packed if packs else _Spaced)(code)
    keys, positions, runs = operands(code, key, position, run)
    # The counter is (a, b, c, d) and the key is (k, m), low words first.
    a, b = layout.split(positions, 0)
    c, d = layout.split(runs, 1)
    k = layout.split(keys, 0)[0]
    m = layout.split(keys, 1)[1]
    for r in range(10):
        first = code.xor(b, code.add(k, filled(k, r * 0x9E3779B9 & _LOW)))
        second = code.xor(d, code.add(m, filled(m, r * 0xBB67AE85 & _LOW)))
        d, high_of_a = layout.product(a, 0xD2511F53)
        b, high_of_c = layout.product(c, 0xCD9E8D57)
        a = code.xor(high_of_c, first)
        c = code.xor(high_of_a, second)
    return [layout.joined(a, b, 0), layout.joined(c, d, 1)]
