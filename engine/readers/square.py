"""A square matrix in a table, with labels on its rows, its columns, both or neither.

Labels can look like numbers, so they are found from the table's shape: a square matrix leaves
room for at most one more row and one more column.
"""

import re
from collections.abc import Container
from itertools import product
from statistics import mode

import numpy as np

from engine.data.matrices import MAX_GAP, Labels, column_order, distinct_labels, sums_to
from engine.readers import fields
from engine.readers.fields import BLANKS, MISSING, as_labels, is_number, is_text, like_labels
from engine.readers.table import Row, Table
from engine.support.errors import prefixed

NAME_THE_COLUMNS = "put the header 'from', 'to', 'probability' above a list, or pass columns="
_R_INDEX = re.compile(r"\[,?(\d+),?\]")


def transition_table(table: Table, counts: bool) -> tuple[np.ndarray, Labels | None]:
    """Return a matrix of probabilities or of `counts`, in which a blank is 0, and its labels."""
    # Only a row's sum can show that a missing value is 0.
    matrix, labels = square_table(table, BLANKS if counts else BLANKS + MISSING)
    n = len(matrix)
    body = table.body[-n:]
    if not counts:
        _refuse_unknown_blanks(body, matrix)
        return matrix, labels
    has_header = len(table.body) > n or len(table.comment or table.header) >= n
    is_sure = (has_header and len(body[0].cells) > n) or table.options.header
    if labels and type(labels[0]) is int and not is_sure and not _are_positions(labels):
        raise ValueError(
            f"the numbers {', '.join(map(str, labels[:5]))} could be labels or counts; remove any "
            "totals, name both the rows and the columns, or pass header=True if they are a header"
        )
    fields.refuse_thousands((line, cell) for line, cells in body for cell in cells[-n:])
    return matrix, labels


def square_table(table: Table, zeros: Container[str] = ()) -> tuple[np.ndarray, Labels | None]:
    """Return the matrix, with its columns in the order of its rows. Cells in `zeros` are 0."""
    header, body = _split_header(table)
    width = len(body[0].cells)
    names = [row.cells[0] for row in body]
    n_text = sum(not is_number(name) and name not in zeros for name in names)
    has_room = len(body) == width - 1 and (header is not None or like_labels(names))
    skip = int(width > 1 and (2 * n_text > len(body) or has_room))
    n = width - skip
    matrix = np.array([_numbers(row, skip, zeros) for row in body])
    labels = _labels(names) if skip else None
    order = list(range(n))
    if header is not None:
        with prefixed(f"with line {header.line} as the header, "):
            columns = distinct_labels(_labels(header.cells[-n:]), n)
            labels, order = (columns, order) if labels is None else _matched(labels, columns)
    if len(body) != n:
        raise ValueError(
            f"lines {body[0].line} to {body[-1].line} hold {len(body)} rows of {n} numbers; "
            f"make the matrix square, with a row and a column for each state, or {NAME_THE_COLUMNS}"
        )
    return matrix[:, order], labels


def _split_header(table: Table) -> tuple[Row | None, list[Row]]:
    """Return the row that names the columns, if there is one, and the rows of the matrix."""
    above, body = list(table.above), table.body
    if table.comment and table.separator != " ":  # with spaces, any remark would pass for names
        above.append(Row(body[0].line - 1, table.comment))
    if table.options.header is None and _starts_with_header(body, table.header):
        above, body = [*above, body[0]], body[1:]
    width = mode(sorted((len(row.cells) for row in body), reverse=True))
    for line, cells in body:
        if len(cells) != width:
            raise ValueError(
                f"line {line} has {len(cells)} cells, ending in {cells[-1][:40]!r}, where other "
                f"rows have {width}; give all as many cells (0 for no transition), start notes "
                "with #, or pass sep= if the cells are split wrongly"
            )
    # R writes no cell over the row names.
    sizes = (width, len(body)) if len(body) == width - 1 else (width,)
    if not above or len(above[-1].cells) not in sizes or table.options.header is False:
        return None, body
    return above[-1], body


def _starts_with_header(rows: list[Row], header: list[str]) -> bool:
    """Say whether the first row of numbers is one too many for a square, and could be names."""
    first = rows[0].cells
    if first[0] and first[0] in header[1:] and len(header) == len(first):
        return False
    if len(rows) == len(first) + 1:
        return like_labels(first)
    if len(rows) == 1 or is_number(first[0]):
        return False
    names = {row.cells[0] for row in rows[1:]}
    return names == set(first[1:]) or (len(rows) == len(first) and like_labels(first[1:]))


def _matched(rows: Labels, columns: Labels) -> tuple[Labels, list[int]]:
    """Return the states' labels, and the column of each row.

    Labels may differ by a prefix or a suffix, or as R's do from the names that it makes of them.
    One side that only numbers the states is matched by position.
    """
    if len(rows) == len(columns) and set(map(str, rows)) != set(map(str, columns)):
        for own, other in product([rows, _stems(rows)], [columns, _stems(columns)]):
            keys, wanted = list(map(_key, other)), list(map(_key, own))
            if len(set(keys)) == len(keys) and set(keys) == set(wanted):
                position = {key: j for j, key in enumerate(keys)}
                return own, [position[key] for key in wanted]
        unnamed = [re.sub(r"^[VX](?=\d)", "", str(name)) for name in columns]
        for names, numbers in (rows, as_labels(unnamed)), (columns, rows):
            if _are_positions(numbers) and all(is_text(str(name)) for name in names):
                return distinct_labels(names, len(names)), list(range(len(names)))
    return rows, column_order(rows, columns)


def _stems(labels: Labels) -> Labels:
    """Remove the words that all labels start or end with, such as 'from_' or ' (next)'."""
    words = [re.split(r"([\W_]+|(?<=[a-z])(?=[A-Z]))", str(label)) for label in labels]
    for end in 0, -1:
        while all(parts[1:] and parts[end] == words[0][end] for parts in words):
            words = [parts[:-1] if end else parts[1:] for parts in words]
    return as_labels(map("".join, words))


def _key(label: object) -> str:
    """Return a label as R's make.names writes it, in lower case, and V1 as it writes 1."""
    name = re.sub(r"[\W_]", ".", str(label).casefold())
    return re.sub(r"^[vx](?=[\d.])", "", name)


def _are_positions(labels: Labels) -> bool:
    return labels in (tuple(range(len(labels))), tuple(range(1, len(labels) + 1)))


def _labels(cells: list[str]) -> Labels:
    names = as_labels(_R_INDEX.sub(r"\1", cell) if "," in cell else cell for cell in cells)
    if "" in names:
        raise ValueError(f"label {names.index('') + 1} is empty; name every state, or none")
    return names


def _numbers(row: Row, skip: int, zeros: Container[str]) -> np.ndarray:
    cells = ["0" if cell in zeros else cell for cell in row.cells[skip:]]
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        values = np.array([fields.number(cell) for cell in cells], dtype=np.float64)
    if not (finite := np.isfinite(values)).all():
        remedy = "write a number, and keep labels to the header and the first column"
        raise _bad_cell(row, skip + int(finite.argmin()), remedy)
    return values


def _refuse_unknown_blanks(body: list[Row], matrix: np.ndarray) -> None:
    """Refuse a blank in a row whose other entries leave room for a value."""
    if sums_to(matrix, 1) or sums_to(matrix, 100) or (matrix < 0).any():
        return
    skip = len(body[0].cells) - len(body)  # a label
    for row, total in zip(body, matrix.sum(axis=1), strict=True):
        blanks = [i for i in range(skip, len(row.cells)) if row.cells[i] in BLANKS + MISSING]
        if blanks and abs(total - 1) > MAX_GAP:
            remedy = f"the row sums to {total:.8g}, so fill it in, or for counts pass normalize"
            raise _bad_cell(row, blanks[0], remedy)


def _bad_cell(row: Row, column: int, remedy: str) -> ValueError:
    shown = repr(row.cells[column][:40]) if row.cells[column] else "empty"
    return ValueError(f"line {row.line}, column {column + 1} is {shown}; {remedy}")
