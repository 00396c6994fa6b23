"""Schemes that update one site at a time, and how they store graphs and states."""
