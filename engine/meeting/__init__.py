"""Meeting times: simulated, saved, and turned into a bound."""
