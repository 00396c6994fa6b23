"""The update rule of each chain, and the schemes that only one chain uses."""
