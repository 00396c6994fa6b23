"""`lower_bound`, beyond the contract."""

from support import FALSE_ALARM, REFERENCE

import engine

CUBE = REFERENCE["hypercube_half_lazy"]["64"]
SURE = {"confidence_level": 1 - FALSE_ALARM, "rng": 0}


def test_the_lower_band_of_the_hypercube_is_close_below_the_truth():
    band = engine.lower_bound(engine.Hypercube(64), 50_000, **SURE)
    for t, exact in CUBE["tv"].items():
        assert exact - 0.1 <= band.lower(int(t)) <= exact
