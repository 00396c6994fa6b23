"""dimod's COO format for spin models: ``U V BIAS`` lines, where a loop holds a linear bias."""

import io
import re

import numpy as np

from engine.data.graphs import BINARY_MODEL, Graph
from engine.readers.text import parsing

#: The comment by which dimod marks a model of spins.
SPIN_MARK = re.compile(r"\A(?:\s*#.*\n)*?\s*#.*vartype *[:=] *SPIN", re.IGNORECASE)
# The first lines of qbsolv's files, and dimod's comment.
_BINARY_MARK = re.compile(
    r"(?:\s*(?:[#%]|c\b).*\n)*?\s*(?:p\s+qubo\b|[#%c].*vartype *[:=] *BINARY)", re.IGNORECASE
)


def refuse_binary_model(text: str) -> None:
    """Refuse a file that says that its variables are 0 or 1."""
    if _BINARY_MARK.match(text):
        raise ValueError(BINARY_MODEL)


def parse_coo(text: str) -> Graph:
    """Return the graph on the numbers that appear. Repeated terms add up, as in dimod."""
    with parsing("it as dimod's COO", "write 'U V BIAS' on each line", ValueError):
        table = np.loadtxt(io.StringIO(text), [("ends", np.int64, 2), ("bias", float)], ndmin=1)
    names, ends = np.unique(np.sort(table["ends"]), return_inverse=True)
    tails, heads = ends.reshape(-1, 2).T
    return Graph.from_edges(
        len(names), tails, heads, names.tolist(), weights=table["bias"], add_parallel=True
    )
