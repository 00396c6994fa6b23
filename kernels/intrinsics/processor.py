"""What the processor's vector registers hold. It may change how fast a kernel is, but no result."""

import numba
from numba.core.codegen import get_host_cpu_features


def _register_bits() -> int:
    chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    features = (get_host_cpu_features() if chosen is None else chosen).split(",")
    return 512 if "+avx512f" in features else 256 if "+avx2" in features else 128


REGISTER_BITS = _register_bits()


def fitted(lanes: int) -> int:
    """The given number of lanes under AVX-512, and half as many with narrower registers."""
    return lanes if REGISTER_BITS == 512 else lanes // 2
