"""A user's own chain.

`chain.py` has what the user writes, and `fitted.py` the chain that runs once a call's starts are
known. `program.py` and `plain.py` call the user's functions, compiled or not.

`movement.py` and `monotone.py` test the step. A fitted chain runs those tests itself, since
`engine.exact` relies on them too. The tests of a job's runs are in jobs/checks/.
"""
