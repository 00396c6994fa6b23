"""A user's own chain.

`chain.py` has what the user writes, and `fitted.py` the chain that runs once a call's starts are
known. `program.py` and `plain.py` call the user's functions, compiled or not.

`movement.py`, `order.py` and `false_meetings.py` test the step. A fitted chain runs them itself,
since `engine.exact` relies on them too. The statistical tests are in jobs/checks/.
"""
