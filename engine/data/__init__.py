"""Graphs and matrices, checked and stored as plain arrays."""
