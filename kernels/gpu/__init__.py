"""The launcher for an NVIDIA GPU, and the per-thread form of each scheme."""
