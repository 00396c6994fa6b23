"""The chains: for each, its arguments, its states, and the kernels that run it."""
