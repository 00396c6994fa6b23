"""Statistical assertions. Each fails on correct code with probability at most `FALSE_ALARM`."""

import json
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats

from engine.runtime.batch import Batch

FALSE_ALARM = 1e-6
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


def batch(count, key=1):
    return Batch(key, np.arange(count))


def margin(n_runs):
    """How far an empirical distribution function strays at most (Dvoretzky-Kiefer-Wolfowitz)."""
    return math.sqrt(math.log(2 / FALSE_ALARM) / (2 * n_runs))


def assert_near(value, truth, standard_error):
    """A mean of many runs, or several such, by the normal approximation and a union bound."""
    z = stats.norm.isf(FALSE_ALARM / 2 / np.size(value))
    np.testing.assert_array_less(abs(np.subtract(value, truth)), z * standard_error + 1e-8)


def assert_mean(values, truth):
    values = np.asarray(values, float)
    assert_near(values.mean(axis=0), truth, values.std(axis=0) / math.sqrt(len(values)))


def assert_continuous_law(values, law):
    assert stats.kstest(values, law.cdf).statistic < margin(len(values))


def _rows(array):
    """Equal rows share one tuple. Making a tuple for each of a million runs would take seconds."""
    array = np.ascontiguousarray(array)
    rows = array.view(f"V{array.itemsize * array.shape[1]}").ravel().tolist()  # as bytes
    tuples = {row: tuple(np.frombuffer(row, array.dtype).tolist()) for row in set(rows)}
    return [tuples[row] for row in rows]


def outcomes(*arrays):
    """The rows of one array as tuples, or those of several as tuples of tuples."""
    rows = [_rows(array) for array in arrays]
    return rows[0] if len(rows) == 1 else list(zip(*rows, strict=True))


def assert_law(draws, law):
    """An exact binomial test of each outcome's count, with a union bound."""
    counts = Counter(draws)
    assert not [outcome for outcome in counts if not law.get(outcome)], "impossible outcomes"
    seen = np.array([counts[outcome] for outcome in law])
    chances = np.minimum([*law.values()], 1)
    low = stats.binom.cdf(seen, len(draws), chances)
    high = stats.binom.sf(seen - 1, len(draws), chances)
    assert 2 * len(law) * np.minimum(low, high).min() > FALSE_ALARM


def assert_tail(times, tail):
    """`tail` maps t to P(T > t), or lists it from t = 0."""
    tail = tail if isinstance(tail, dict) else dict(enumerate(tail))
    steps = [int(t) for t in tail]
    np.testing.assert_allclose(
        times.tail(steps), [*tail.values()], rtol=0, atol=margin(times.n_runs)
    )


def runs_of(result):
    """The runs behind a range's lower bound."""
    return int(re.search(r"in ([\d,]+) runs", result.lower_method)[1].replace(",", ""))


def same_counts(a, b):
    return (a.values.tolist(), a.counts.tolist(), a.n_unmet) == (
        b.values.tolist(),
        b.counts.tolist(),
        b.n_unmet,
    )


def log_weights(chain, states):
    """The sum of a pairwise model's terms, with no constant taken off."""
    sites, pairs, kinds, strengths = chain.terms()
    places = np.searchsorted(chain.site_values, states)
    first, second = chain.graph.edges.T
    own = sites[np.arange(chain.state_size), places].sum(axis=1)
    return own + pairs[kinds, places[:, first], places[:, second]] @ strengths
