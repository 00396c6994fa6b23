"""Couplings of a transition matrix."""
