"""The explicit transitions of PRISM, Storm and MRMC: a header, then ``FROM TO PROBABILITY`` lines.

PRISM's header is the numbers of states and transitions, and its lines may be whole rows, as
``FROM PROBABILITY:TO ...``. Storm's is the kind of model. MRMC's is ``STATES N`` and
``TRANSITIONS M``, and it numbers the states from 1.
"""

import re
from array import array
from typing import Any

import numpy as np

from engine.data.matrices import MAX_INDEX, Labels, check_matrix_size
from engine.readers.fields import number
from engine.readers.text import line_at, lines_from

_CONTENT_LINE = re.compile(r"^[^\S\n]*[^#\s].*", re.MULTILINE)
_MODEL = re.compile(r"# *Transitions *\((\w+)\)", re.IGNORECASE)
_STORM_MODEL = re.compile(r"^\s*?(dtmc|ctmc|mdp|pomdp|ma)[^\S\n]*$", re.IGNORECASE | re.MULTILINE)
_MRMC_SIZES = re.compile(r"\s*STATES\s+(\d+)\s+TRANSITIONS\s+(\d+)", re.IGNORECASE)
_EXPORT = "export a discrete-time chain (dtmc)"


def parse_transitions(text: str) -> tuple[Any, Labels | None]:
    """Return the sparse transition matrix of a DTMC. Action names are passed over."""
    from scipy.sparse import coo_array

    first = _CONTENT_LINE.search(text)
    if first is None:
        raise ValueError("the file holds no chain; start it with 'STATES TRANSITIONS' or 'dtmc'")
    storm = _STORM_MODEL.match(text, first.start())
    model = storm or _MODEL.search(text, 0, first.start())
    if model and model[1].upper() != "DTMC":
        raise ValueError(
            f"line {line_at(text, model.start())} says that the model is a {model[1].upper()}, "
            f"which has no one matrix of probabilities; {_EXPORT}"
        )
    mrmc = _MRMC_SIZES.match(text, first.start())
    line = line_at(text, (mrmc or first).end())
    sizes = " ".join(mrmc.groups()) if mrmc else first.group()
    n, declared = (MAX_INDEX, None) if storm else _sizes(sizes, line)
    states = range(1, n + 1) if mrmc else range(n)
    numbering = "from 0" if storm else f"from {states.start} to {states.stop - 1}"

    ends = array("i")
    values = array("d")
    for at, content in enumerate(lines_from(text, line + 1), line + 1):
        words = content.split()
        if not words or words[0].startswith("#"):
            continue
        for step in _row(words) if ":" in content else [words]:
            complete = len(step) == 3 or (len(step) == 4 and step[3].isidentifier())
            numbered = complete and step[0].isdecimal() and step[1].isdecimal()
            value = number(step[2]) if numbered else None
            if (
                value is None
                or not 0 <= value <= 1 + 1e-9
                or not (int(step[0]) in states and int(step[1]) in states)
            ):
                raise ValueError(
                    f"line {at} is {content[:60]!r}; write 'FROM TO PROBABILITY' with states "
                    f"{numbering}, and if these are the rates of a CTMC, {_EXPORT}"
                )
            ends.extend(map(int, step[:2]))
            values.append(value)
    if storm:
        n = max(ends, default=-1) + 1
        check_matrix_size(n, len(values))
    elif len(values) != declared:
        raise ValueError(
            f"line {line} declares {declared:,} transitions but the file lists {len(values):,}; "
            "check that the file is complete, or correct that line"
        )
    pairs = np.asarray(ends) - states.start
    matrix = coo_array((np.asarray(values), (pairs[0::2], pairs[1::2])), shape=(n, n))
    return matrix, tuple(states) if mrmc else None


def _row(words: list[str]) -> list[list[str]]:
    """Return the words of a line for each ``PROBABILITY:TO[:ACTION]`` in a row."""
    entries = [word.split(":") for word in words[1:] or words]
    return [[words[0], *entry[1:2], entry[0], *entry[2:]] for entry in entries]


def _sizes(content: str, line: int) -> tuple[int, int]:
    sizes = content.split()
    if len(sizes) != 2 or not "".join(sizes).isdecimal():
        raise ValueError(
            f"line {line} is {content[:60]!r}, not 'dtmc' or the numbers of states and "
            f"transitions (three counts mark an MDP); {_EXPORT}"
        )
    n, declared = map(int, sizes)
    check_matrix_size(n, declared)
    return n, declared
