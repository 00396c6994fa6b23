"""The scheme and the generator for a user's own code."""
