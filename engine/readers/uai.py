"""The UAI format of graphical models, and its evidence files."""

import math
import re
from decimal import Decimal

import numpy as np

from engine.chains.many_valued import MOST_VALUES
from engine.chains.spin_system import SpinSystem
from engine.data.graphs import Graph
from engine.readers.text import line_at
from engine.support.arguments import Scan
from engine.support.memory import require_memory

_COMMENT = re.compile(r"#.*")
_MOST_LOG = 700  # the logarithm of a weight that a float holds, with some room
_ROUNDING = 0.02  # how far a sum of printed probabilities may miss 1


class _Words:
    """The words of a text, taken in order."""

    def __init__(self, text: str) -> None:
        self.text = _COMMENT.sub("", text)
        require_memory("the words of the file", 32 * len(text))
        self.words = self.text.split()
        self.taken = 0

    def take(self, count: int, what: str) -> list[str]:
        if self.taken + count > len(self.words):
            raise ValueError(f"the file ends before {what}; check that it is complete")
        self.taken += count
        return self.words[self.taken - count : self.taken]

    def whole(self, what: str, low: int = 0, high: float = math.inf) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and low <= int(word) <= high):
            limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
            raise self.error(f"{what} must be a whole number {limits}")
        return int(word)

    def error(self, remedy: str, back: int = 1) -> ValueError:
        """The refusal of the word that was taken last, or `back` words ago."""
        place = self.taken - back
        line = line_at(self.text, len(self.text) - len(self.text.split(None, place)[-1]))
        return ValueError(f"line {line} has {self.words[place][:40]!r}, but {remedy}")

    def require_end(self, what: str) -> None:
        if self.taken < len(self.words):
            raise self.error(f"the file should end after {what}; correct its counts", back=0)


class Factors:
    """The factors of a UAI file, as logarithms, with repeats of a scope multiplied together."""

    def __init__(self, text: str, are_logs: bool) -> None:
        words = _Words(text)
        kind = words.take(1, "its first word, MARKOV or BAYES")[0].upper()
        if kind not in ("MARKOV", "BAYES"):
            raise words.error("a UAI model must start with MARKOV or BAYES")
        n = words.whole("the number of variables", 1)
        self.sizes = [words.whole(f"the size of variable {v}", 1) for v in range(n)]
        scopes = [_scope(words, i, n) for i in range(words.whole("the number of factors"))]
        self.tables: dict[tuple[int, ...], np.ndarray] = {}
        for i, scope in enumerate(scopes):
            table = _table(words, i, [self.sizes[v] for v in scope], are_logs)
            if kind == "BAYES" and table.ndim == 2 and _is_transposed(table):
                raise ValueError(
                    f"the table of factor {i} is transposed, as pgmpy writes it: its rows do not "
                    f"sum to 1, and its columns do; list its entries so that variable {scope[1]} "
                    "changes fastest, or start the file with MARKOV to take them as they are"
                )
            if scope != sorted(scope):
                table = table.T
            key = tuple(sorted(scope))
            self.tables[key] = self.tables.get(key, 0) + table
        words.require_end(f"the tables of its {len(scopes):,} factors")

    def model(self, evidence: dict[int, int], scan: Scan) -> SpinSystem:
        """Return the model, in which a value that a variable cannot take has the weight 0."""
        n = len(self.sizes)
        q = max(*self.sizes, 2)
        edges = sorted(scope for scope in self.tables if len(scope) == 2)
        if q > MOST_VALUES:
            raise ValueError(
                f"variable {self.sizes.index(q)} has {q:,} values; give each at most {MOST_VALUES}"
            )
        require_memory(f"tables of {q:,} values", 32 * q * (n + q * len(edges)))
        sites = np.full((n, q), -np.inf)
        for v, size in enumerate(self.sizes):
            sites[v, :size] = self.tables.get((v,), 0)
        for v, value in evidence.items():
            sites[v, np.arange(q) != value] = -np.inf
        sites[0] += self.tables.get((), 0)
        pairs = np.empty((len(edges), q, q))
        for e, edge in enumerate(edges):
            table = self.tables[edge]
            # Copies of real entries, unlike zeros, loosen no bound on a neighbor's influence.
            padding = [(0, q - size) for size in table.shape]
            pairs[e] = table if table.shape == (q, q) else np.pad(table, padding, "edge")
        _fit_in_floats(sites, pairs.reshape(len(edges), q * q))
        tails, heads = np.array(edges, np.int64).reshape(-1, 2).T
        return SpinSystem(Graph.from_edges(n, tails, heads), np.exp(sites), np.exp(pairs), scan)


def parse_evidence(text: str, sizes: list[int]) -> dict[int, int]:
    """Return the value of each observed variable."""
    words = _Words(text)
    if not words.words:
        return {}
    # A count and its pairs are an odd number of words. The older layout has one more in front.
    first, *lines = filter(None, map(str.split, words.text.split("\n")))
    are_samples = all(line[0] == str(len(line) // 2) and len(line) % 2 for line in lines)
    has_samples = len(lines) > 1 and first == [str(len(lines))] and are_samples
    if (has_samples or len(words.words) % 2 == 0) and words.whole("the first count") != 1:
        raise words.error(
            f"{len(words.words) - 1:,} numbers follow, as for {first[0]} samples; keep one "
            "sample: the count of observed variables, then each variable and its value"
        )
    count = words.whole("the count of observed variables")
    evidence: dict[int, int] = {}
    for i in range(count):
        v = words.whole(f"observed variable {i + 1:,} of {count:,}", 0, len(sizes) - 1)
        value = words.whole(f"the value of variable {v}", 0, sizes[v] - 1)
        if evidence.setdefault(v, value) != value:
            raise words.error(f"variable {v} was given the value {evidence[v]}; give it one")
    words.require_end(f"its {count:,} observed variables")
    return evidence


def _is_transposed(logs: np.ndarray) -> bool:
    """Say whether a conditional table sums to 1 only if its first variable changes fastest."""
    entries = np.exp(np.minimum(logs, 1))
    rows_miss = abs(entries.sum(axis=1) - 1).max()
    columns_miss = abs(entries.reshape(logs.shape[::-1]).sum(axis=0) - 1).max()
    return bool(columns_miss < _ROUNDING and rows_miss > 10 * columns_miss + 1e-6)


def _scope(words: _Words, i: int, n: int) -> list[int]:
    length = words.whole(f"the number of variables in factor {i}")
    if length > 2:
        raise words.error(
            f"factor {i} may have at most 2 variables, since only pairwise models are supported; "
            "replace a larger factor by one new variable that is joined to each of its own"
        )
    scope = [words.whole(f"a variable of factor {i}", 0, n - 1) for _ in range(length)]
    if len(set(scope)) < length:
        raise words.error(f"factor {i} has that variable already; name each once")
    return scope


def _table(words: _Words, i: int, shape: list[int], are_logs: bool) -> np.ndarray:
    """Return the logarithms of a factor's entries. Its last variable changes fastest."""
    count = math.prod(shape)
    if words.whole(f"the size of the table of factor {i}") != count:
        raise words.error(
            f"the sizes of its variables give the table of factor {i} {count:,} entries; "
            "correct this table or the one before it"
        )
    logs = np.array([_log(word, are_logs) for word in words.take(count, f"the end of table {i}")])
    if not (valid := logs < np.inf).all():
        wanted = "logarithms" if are_logs else "numbers of at least 0 (name logarithms .uai.LG)"
        raise words.error(f"factor {i} must hold finite {wanted}", count - int(valid.argmin()))
    return logs.reshape(shape)


def _log(word: str, is_log: bool) -> float:
    """Return an entry's logarithm, or NaN. A float would turn a weight of 1e-400 into 0."""
    try:
        value = float(word)
        if is_log:
            return value
        return math.log(value) if 1e-300 < value < 1e300 else float(Decimal(word).ln())
    except (ValueError, ArithmeticError):
        return math.nan


def _fits(logs: np.ndarray) -> bool:
    return bool(abs(logs[np.isfinite(logs)]).max(initial=0) <= _MOST_LOG)


def _fit_in_floats(*groups: np.ndarray) -> None:
    """If some weights are beyond a float, give all tables one scale, which keeps their product."""
    if all(map(_fits, groups)):
        return
    finite = [np.ma.masked_invalid(logs) for logs in groups if logs.size]
    middles = [(logs.min(axis=1) + logs.max(axis=1)).filled(0) / 2 for logs in finite]
    common = np.concatenate(middles).mean()
    for logs, middle in zip(groups, middles, strict=False):
        logs += (common - middle)[:, None]
        if not _fits(logs):
            raise ValueError(
                f"some weights lie beyond exp(-{_MOST_LOG}) to exp({_MOST_LOG}), however the "
                "factors are scaled; divide each by a constant, and write 0 for negligible entries"
            )
