"""Methods that multiply by a transition matrix, where it is too large to take its powers."""
