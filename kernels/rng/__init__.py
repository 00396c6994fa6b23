"""Random numbers as a pure function of the key, the run and the step."""
