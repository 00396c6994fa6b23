"""The argument validators."""

import numpy as np
import pytest

from engine.support import arguments


@pytest.mark.parametrize("value", [7, 7.0, np.uint8(7), np.float32(7)])
def test_whole_returns_a_python_int(value):
    assert repr(arguments.whole("n", value)) == "7"


@pytest.mark.parametrize("value", [True, np.True_, np.nan, np.inf, 2.5, "3", None, -1, 2**62 + 1])
def test_whole_refuses(value):
    with pytest.raises(ValueError, match=r"n=.* whole number"):
        arguments.whole("n", value)


@pytest.mark.parametrize("check", [arguments.finite, arguments.fraction])
@pytest.mark.parametrize("value", [True, np.nan, -np.inf, 10**400, "0.5", 1j])
def test_real_checks_refuse(check, value):
    with pytest.raises(ValueError, match="beta="):
        check("beta", value)


def test_choice_lists_the_options():
    assert arguments.choice("walk", "lazy", ["lazy", "active"]) == "lazy"
    with pytest.raises(ValueError, match=r"walk='fast'.*'lazy', 'active'"):
        arguments.choice("walk", "fast", ["lazy", "active"])
