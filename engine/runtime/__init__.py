"""Runs kernels on threads, executors or a GPU. It knows no chain."""
