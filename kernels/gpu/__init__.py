"""The launcher for an NVIDIA GPU, and each scheme's twin for one of its threads."""
