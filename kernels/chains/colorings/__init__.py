"""Couplings and bounding chains of proper colorings."""
