"""Machine operations that Numba does not offer, as LLVM code."""
