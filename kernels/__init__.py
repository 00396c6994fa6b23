"""Compiled code: random streams, one driver, and the update rule of each chain.

Nothing here checks its arguments or imports from `engine`.
"""
