"""Benchmarks: see docs/benchmarking.md."""
