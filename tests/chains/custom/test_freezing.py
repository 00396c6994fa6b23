"""Frozen copies of a user's functions."""

import subprocess
import sys


def test_a_frozen_function_can_be_the_first_to_use_an_array_method():
    """NumPy imports a module on the first call of `sum`, so this needs a fresh process."""
    script = """if True:
        import numpy as np
        from engine.chains.custom.freezing import freeze
        assert freeze(lambda x: x.sum() + x.mean())(np.ones(2)) == 3
    """
    subprocess.run([sys.executable, "-c", script], check=True)
