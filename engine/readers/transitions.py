"""A transition matrix in a table, which is square or has a row for each transition."""

import re
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from engine.data.matrices import MAX_GAP, Labels, sums_to
from engine.readers.fields import MISSING, as_labels, is_number, is_text, number, refuse_thousands
from engine.readers.square import NAME_THE_COLUMNS, transition_table
from engine.readers.table import Options, Row, Table, parse_table

# A column's name is matched in lower case, without its punctuation and these words.
_FILLER = re.compile(r"[\W_]|state|status|node|transition|(?:id|name|label)$")
_EARLIER = "from|source|src|origin|start|initial|prev|previous|old|before"
_PRESENT = "|current|now"
_LATER = "to|target|dst|dest|destination|end|final|next|new|after|successor"
_ENDS = [
    (_EARLIER, _LATER),
    (_PRESENT, _LATER),
    (_EARLIER, _PRESENT),
    ("i", "j"),
    ("row", "col|column"),
    ("var1", "var2"),  # R's as.data.frame(table)
    ("level0", "level1"),  # pandas' stack
]
_VALUES = [
    "p|pr|pij|probs?|proba|probability|probabilities|chance|proportion|percent|percentage",
    "ns?|nobs|num|counts?|freq|frequency|weights?|values?|rates?",
]
_LONE_COUNTS = re.compile(
    r"(?i)[VX]?\d*|(n|num|number)[\W_].*|.*counts?|total|times|cases|observed|observations"
)
_TOTAL = re.compile(
    r"(?i)\W*(grand|row|col|column)?[\W_]*(totals?|sums?|all|margins?|summe|gesamt)\W*"
)


def parse_matrix(text: str, options: Options, counts: bool) -> tuple[Any, Labels | None]:
    """Return the matrix in delimited text, and its labels. Rows of `counts` may have any sums."""
    table = parse_table(text, options, lambda cells: _named_ends(_plain(cells)))
    labels: Labels | None
    if columns := _named_columns(table, counts) or _unnamed_columns(table, counts):
        matrix, labels = _listed_matrix(table.body, columns, counts)
    else:
        matrix, labels = transition_table(table, counts)
    if counts and (missing := next((name for name in labels or () if name in MISSING), None)):
        lines = [str(line) for line, cells in table.body if missing in cells]
        raise ValueError(
            f"the state {missing!r} marks a missing value, on line {', '.join(lines[:10])} "
            f"({len(lines):,} in all); remove it, or if it is a state, rename it"
        )
    if not counts and sums_to(matrix, 100):
        warnings.warn("read the entries as percentages, since they sum to 100", stacklevel=4)
        matrix /= 100
    return matrix, labels


def refuse_totals(matrix: Any, labels: Labels | None) -> None:
    """Refuse a row and a column that are the sums of the others, up to rounding."""
    n = matrix.shape[0]
    labels = labels or tuple(range(n))
    named = [i for i, label in enumerate(labels) if _TOTAL.fullmatch(str(label))]
    for i in [*named, 0, n - 1] if n > 2 else []:
        unit = np.arange(n) == i
        totals = np.concatenate([unit @ matrix, matrix @ unit])
        others = np.concatenate([~unit @ matrix, matrix @ ~unit])
        # With the name, rough agreement is enough, in the row or the column.
        rough = (np.abs(totals - others) <= others / 2 + 1) | np.tile(unit, 2)
        digits = next((d for d in range(6) if np.allclose(totals, totals.round(d))), np.inf)
        rounding = n * 10.0**-digits / 2 if digits else 0
        close = np.allclose(totals, others, rtol=MAX_GAP, atol=rounding)
        if (close and totals.any()) or (i in named and rough.reshape(2, n).all(axis=1).any()):
            raise ValueError(
                f"row and column {labels[i]!r} hold the totals of the others; remove them, or if "
                "that is a state, move it to the middle under another name"
            )


def _listed_matrix(body: list[Row], columns: list[int], counts: bool) -> tuple[Any, Labels]:
    """Return the sparse matrix, with states in order of their numbers or of their first rows."""
    import pandas as pd

    rows = [["".join(cells[i : i + 1]) for i in columns] for _, cells in body]
    values = [number(row[2]) if row[2:] else 1 for row in rows]
    for (line, _), row, value in zip(body, rows, values, strict=True):
        if value is None or "" in row:
            raise ValueError(f"line {line} has {row} for two states and a value; fill in all three")
    if counts:
        refuse_thousands((line, cells[i]) for line, cells in body for i in columns[2:])
    codes, spellings = pd.factorize(np.array(rows, dtype=object).T[:2].ravel())
    # Cells that differ can be one label, as 7 and 7.0 are.
    names = as_labels(spellings)
    states, labels = pd.factorize(np.array(names, dtype=object), sort=type(names[0]) is int)
    tails, heads = states[codes].reshape(2, -1)
    pairs = pd.Index(tails * len(labels) + heads)
    if columns[2:] and pairs.has_duplicates:
        again = int(pairs.duplicated().argmax())
        first = int((pairs == pairs[again]).argmax())
        repeat = f"lines {body[first].line} and {body[again].line} have the same transition"
        if not counts:
            raise ValueError(f"{repeat}; keep one, or add up counts with normalize=True")
        warnings.warn(f"added up repeated transitions ({repeat})", stacklevel=2)
    # No row sum would show that a state is misspelled.
    state = next((labels[i] for i in np.setdiff1d(tails, heads) if labels[i] not in MISSING), None)
    if counts and state is not None:
        warnings.warn(f"took {state!r} for a state, though nothing leads to it", stacklevel=2)
    matrix = sparse.coo_array((values, (tails, heads)), shape=(len(labels), len(labels)))
    return matrix.tocsr(), tuple(labels)


def _named_columns(table: Table, counts: bool) -> list[int]:
    """Return the columns of from, to and any value, if the caller or the header names them."""
    header = table.comment or table.header
    asked = table.options.columns
    if len(header) + 1 == table.width:
        # R and pandas print no name over the row numbers.
        if len(header) > 2 and table.has_row_numbers():
            header = ["", *header]
        elif _named_value(_plain(header)) is None:
            header = [*header, ""]
    names = _plain(header)
    ends = table.find("columns=", asked, header) if asked else _named_ends(names)
    # A matrix may have states named 'start' and 'end', which then name its rows too.
    if not ends or (not asked and all(row.cells[0] in header for row in table.body)):
        return []
    value = _named_value(["?" if i in ends else name for i, name in enumerate(names)])
    is_clear = asked or value is not None or {"from", "to"} <= set(names)
    if not is_clear and (len(names) > table.width or _is_square(table.body)):
        return []
    for line, cells in table.body:
        if len(cells) > (len(header) or table.width):
            raise ValueError(f"line {line} has more cells than the header; name every column")
    if ends[2:] or (asked and counts and value is None):
        return ends
    return ends + (_other_value(table, header, ends, counts) if value is None else [value])


def _other_value(table: Table, header: list[str], ends: list[int], counts: bool) -> list[int]:
    """Return the one other column of numbers, or none if each row is one observed step."""
    names = dict(enumerate(header))
    skipped = ends if is_text(names.get(0, "")) else [*ends, 0]
    found = [i for i, c in enumerate(table.body[0].cells) if is_number(c) and i not in skipped]
    # Row sums expose a wrong column of probabilities, but any numbers would pass for counts.
    could_be_ids = counts and not all(_LONE_COUNTS.fullmatch(names.get(i, "")) for i in found)
    if could_be_ids or len(found) > 1 or not (found or counts):
        shown = " or ".join(f"column {names.get(i) or i + 1!r}" for i in found) or "no column"
        raise ValueError(
            f"{shown} could hold counts or probabilities, and none is named so; pass columns= with "
            "from, to and the value, or if each row is one observed step, with from and to alone, "
            "and the normalize option"
        )
    return found


def _plain(cells: list[str]) -> list[str]:
    """Return a header's names as they are matched, with '?' for a column that has none."""
    return [_FILLER.sub("", cell.lower()) if is_text(cell) else "?" for cell in cells]


def _only(pattern: str, names: list[str]) -> int | None:
    found = [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
    return found[0] if len(found) == 1 else None


def _named_ends(names: list[str]) -> list[int]:
    for patterns in _ENDS:
        ends = [end for pattern in patterns if (end := _only(pattern, names)) is not None]
        if len(ends) == 2:
            return ends
    return []


def _named_value(names: list[str]) -> int | None:
    return next((i for pattern in _VALUES if (i := _only(pattern, names)) is not None), None)


def _is_square(body: list[Row]) -> bool:
    """Say whether the rows have the shape of a matrix, with or without labels."""
    if len(body[0].cells) - len(body) not in (0, 1):
        return False
    return not any(is_text(cell) for row in body for cell in row.cells[-len(body) :])


def _unnamed_columns(table: Table, counts: bool) -> list[int]:
    """Find rows of two states and then a value, where no header says which state is which."""
    body = table.body
    if len(body) < 2 or any(len(row.cells) != 3 for row in body) or not is_number(body[0].cells[2]):
        return []
    tails = {row.cells[0] for row in body}
    heads = {row.cells[1] for row in body}
    if not heads <= tails or "" in tails or any((number(name) or 0) % 1 for name in tails):
        return []
    if _is_square(body):
        square = np.array([[number(c) for c in row.cells[-len(body) :]] for row in body], float)
        if sums_to(square, 1) or len({tuple(row.cells[:2]) for row in body}) < len(body):
            return []
        raise ValueError(
            f"lines {body[0].line} to {body[-1].line} could be a square matrix or a list of "
            f"transitions; {NAME_THE_COLUMNS}, or name both the rows and the columns of a matrix"
        )
    if len(table.header) == 3:
        if _named_value(_plain(table.header)) != 2:
            _other_value(table, table.header, [0, 1], counts)
        tail, head, _ = table.header
        warnings.warn(f"read each row as a step from {tail!r} to {head!r}", stacklevel=2)
    return [0, 1, 2]
