"""From a chain and a user's options to a job that is known to be sound and to finish."""
