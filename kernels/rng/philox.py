"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), on vectors of counters.

Its rounds are emitted directly, since LLVM would not unroll them for wide vectors. Each of its
32-bit words is the low half of a 64-bit lane, with junk above it.
"""

from numba import types

from ..intrinsics.emit import Emitter, Value, operation
from ..intrinsics.vector_type import filled, operands

_LOW = 0xFFFFFFFF


@operation(lambda key, position, run: types.UniTuple(run, 2))
def philox(code: Emitter, key: Value, position: Value, run: Value) -> list[Value]:
    """Two random 64-bit words a lane. `run` is a vector; the others may be scalars."""

    def split(whole: Value) -> tuple[Value, Value]:
        """The low and high words of 64-bit lanes."""
        return whole, code.lshr(whole, filled(run, 32))

    def cleaned(words: Value) -> Value:
        return code.and_(words, filled(run, _LOW))

    keys, positions, runs = operands(code, key, position, run)
    # The counter is (a, b, c, d) and the key is (k, m), low words first.
    a, b = split(positions)
    c, d = split(runs)
    k, m = split(keys)
    for r in range(10):
        first = code.xor(b, code.add(k, filled(run, r * 0x9E3779B9 & _LOW)))
        second = code.xor(d, code.add(m, filled(run, r * 0xBB67AE85 & _LOW)))
        d, high_of_a = split(code.mul(cleaned(a), filled(run, 0xD2511F53)))
        b, high_of_c = split(code.mul(cleaned(c), filled(run, 0xCD9E8D57)))
        a = code.xor(high_of_c, first)
        c = code.xor(high_of_a, second)
    pairs = (a, b), (c, d)
    return [code.or_(cleaned(low), code.shl(high, filled(run, 32))) for low, high in pairs]
