"""Checks that turn a user's matrix into the one form of transition matrix used inside."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from engine.support.memory import require_memory

Labels = tuple[Any, ...]
Sparse: TypeAlias = sparse.csr_array

ROUNDOFF = 2.0**-53  # the relative error of one operation
#: Far enough above underflow to keep every digit. What is smaller may have been lost.
TINY = 1e-300
#: The most states of a dense matrix that is eliminated, or that holds the law from every start.
MAX_DENSE = 5_000
#: The most states of a dense matrix whose eigenvalues or high powers are computed.
MAX_SPECTRAL = 2_000
#: Kernels index states, vertices, nonzeros and adjacency entries with 32 bits.
MAX_INDEX = 2**31 - 1
#: A row whose sum misses 1 by more than this is refused, however it was rounded.
MAX_GAP = 0.02
# Single precision is the floor, because float32 results often arrive converted to float64.
_SINGLE = float(np.finfo(np.float32).eps)
_DOUBLE = float(np.finfo(np.float64).eps)
# A printed 0 may hide a small probability, but the many zeros of a large matrix are structural.
_ROUNDED_ZEROS = 8


def transition_matrix(P: Any, labels: Iterable[Any] | None = None) -> tuple[Sparse, Labels | None]:
    """Validate a transition matrix; return a canonical copy and its labels.

    Parameters
    ----------
    P : array_like, sparse matrix or DataFrame
        ``P[i, j]`` is the probability of a step from i to j. A DataFrame's columns are matched to
        its rows by label. Floating-point noise in the row sums is removed silently. Rows that miss
        1 by no more than the rounding of their digits, and by at most 2%, are rescaled with a
        warning. Any other row is refused.
    labels : iterable, optional
        Distinct names for the states, in row order.

    Returns
    -------
    matrix : scipy.sparse.csr_array
        Of float64, with sorted int32 indices and no stored zeros.
    labels : tuple or None

    Examples
    --------
    >>> matrix, labels = transition_matrix([[0.5, 0.5], [1, 0]], ["dry", "wet"])
    >>> matrix.nnz, labels
    (3, ('dry', 'wet'))
    """
    matrix, names, eps = square_csr(P, labels, "the transition matrix")
    counts = np.diff(matrix.indptr)
    sums = matrix @ np.ones(counts.size)
    noise = np.clip(2 * eps * np.sqrt(counts), 4 * _SINGLE, MAX_GAP)
    gaps = np.abs(sums - 1)
    if (gaps > noise).any():
        _require_rounding(matrix, names, sums, noise)
        worst = int(gaps.argmax())
        warnings.warn(
            f"rescaled {np.count_nonzero(gaps > noise):,} of {sums.size:,} rows that miss 1 by "
            f"rounding (the farthest, row {_name(names, worst)}, sums to {sums[worst]:.8g})",
            stacklevel=2,
        )
    # Rows that sum to 1 up to roundoff are not rescaled, so a second pass changes nothing.
    matrix.data /= np.repeat(np.where(gaps > counts * _DOUBLE, sums, 1.0), counts)
    return matrix, names


def normalized(counts: Sparse, labels: Labels | None) -> Sparse:
    """Divide each row of a `square_csr` of counts or weights by its sum, in place."""
    sums = counts.sum(axis=1)
    if not sums.all():
        raise ValueError(
            f"row {_name(labels, int(sums.argmin()))} has no counts, so it cannot be normalized; "
            "for a state that is never left, put 1 on the diagonal"
        )
    if np.allclose(counts.sum(axis=0), 1, rtol=MAX_GAP) and not np.allclose(sums, 1, rtol=MAX_GAP):
        warnings.warn(
            "normalized the rows, though the columns sum to 1; if steps start from the columns, "
            "use the transpose option",
            stacklevel=2,
        )
    counts.data /= np.repeat(sums, np.diff(counts.indptr))
    return counts


def sums_to(matrix: Any, total: float) -> bool:
    """Say whether all rows, or else all columns, have about this sum."""
    return any(np.allclose(matrix.sum(axis=axis), total, rtol=MAX_GAP) for axis in (0, 1))


def square_csr(
    source: Any, labels: Iterable[Any] | None, what: str, *, signed: bool = False
) -> tuple[Sparse, Labels | None, float]:
    """Return a canonical copy of a square matrix, its labels and its precision."""
    if isinstance(source, list | tuple) and any(hasattr(row, "keys") for row in source):
        raise ValueError(
            f"{what} has rows with labels of their own; give a DataFrame, such as "
            "pandas.DataFrame(rows, index=states)"
        )
    if hasattr(source, "iloc") and source.ndim == 2:
        source, labels = _unpack_frame(source, labels)
    values = source if sparse.issparse(source) else _dense(source, what)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{what} has entries of type {values.dtype}; give real numbers")
    if 0 in values.shape:
        raise ValueError(f"{what} is empty, with shape {values.shape}; give at least one row")
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(
            f"{what} has shape {values.shape}; make it square, with one column for each row"
        )
    nonzeros = int(values.size if sparse.issparse(values) else np.count_nonzero(values))
    check_matrix_size(values.shape[0], nonzeros, what)
    names = None if labels is None else distinct_labels(labels, values.shape[0])
    eps = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else _DOUBLE
    matrix = sparse.csr_array(values.astype(np.float64, copy=sparse.issparse(values)))
    matrix.sum_duplicates()
    _clean_entries(matrix, names, what, signed)
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix, names, eps


def check_matrix_size(n: int, nonzeros: int, what: str = "the matrix") -> None:
    """Refuse a sparse matrix of n rows that is past the limits or this machine's memory."""
    size = f"{n:,} rows and {nonzeros:,} nonzeros"
    if max(n, nonzeros) > MAX_INDEX:
        raise ValueError(f"{what} has {size}; give it at most {MAX_INDEX:,} of each")
    require_memory(f"{what}, with {size},", 48 * int(n) + 32 * int(nonzeros))


def distinct_labels(labels: Iterable[Any], n: int) -> Labels:
    """Return n distinct labels as a tuple of plain Python values."""
    try:
        names = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
        n_distinct = len(set(names))
    except TypeError as error:
        raise ValueError(
            f"cannot use these labels ({error}); give a sequence of strings, numbers or tuples"
        ) from None
    if len(names) != n:
        raise ValueError(f"got {len(names)} labels where {n} are needed; give exactly {n}")
    if n_distinct < n:
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"the label {name!r} appears {count} times; make the labels distinct")
    return names


def column_order(rows: Sequence[Any], columns: Sequence[Any]) -> list[int]:
    """Return the position among `columns` of each label in `rows`.

    Labels match as they are, else as text (1 and "1"), else whatever their case, so long as that
    keeps them distinct.
    """
    rows, columns = distinct_labels(rows, len(rows)), distinct_labels(columns, len(columns))
    for key in (lambda label: label, str, lambda label: str(label).casefold()):
        position = {key(label): j for j, label in enumerate(columns)}
        if len(position) == len(rows) == len(columns) and position.keys() == set(map(key, rows)):
            return [position[key(label)] for label in rows]
    faults = []
    for fault, own, other in (
        ("row {!r} has no column", rows, set(columns)),
        ("column {!r} has no row", columns, set(rows)),
    ):
        faults += [fault.format(label) for label in own if label not in other][:1]
    raise ValueError(
        f"{' and '.join(faults)}; give every state one row and one column with the same label, "
        "and leave out totals and notes"
    )


def _dense(source: Any, what: str) -> NDArray[Any]:
    try:
        values = np.asarray(source)
        return values.astype(np.float64) if values.dtype.kind == "O" else values
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} is not a table of numbers ({error}); give rows of numbers, all of one length"
        ) from None


def _unpack_frame(frame: Any, labels: Iterable[Any] | None) -> tuple[Any, Iterable[Any] | None]:
    """Return a DataFrame's values with the columns in row order, and its labels."""
    import pandas as pd

    rows, columns = frame.index.tolist(), frame.columns.tolist()
    default = list(range(len(rows)))
    own = rows
    unrelated = len(rows) == len(columns) and set(rows).isdisjoint(columns)
    if unrelated and default in (rows, columns) and set(map(str, rows)) != set(map(str, columns)):
        own = columns if rows == default else rows
    else:
        frame = frame.iloc[:, column_order(rows, columns)]
    if own != default:
        if labels is not None and list(labels) != own:
            raise ValueError(
                "labels differs from the DataFrame's own labels; leave it out, or rename the "
                "DataFrame's rows and columns"
            )
        labels = own
    if rows and all(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        return frame.sparse.to_coo(), labels
    values = frame.to_numpy()
    return np.where(pd.isna(values), np.nan, values), labels


def _clean_entries(matrix: Sparse, names: Labels | None, what: str, signed: bool) -> None:
    """Refuse entries that are not finite, and negative ones unless the matrix is `signed`."""
    # A remainder such as 1 - 0.9 - 0.1 lands a hair below zero, and means 0.
    negative = matrix.data < -4 * _DOUBLE
    valid = np.isfinite(matrix.data) & (signed | ~negative)
    if not valid.all():
        if np.isfinite(matrix.data).all():
            _refuse_rates(matrix, what)
        k = int(valid.argmin())
        row, column = (_name(names, places[k]) for places in matrix.tocoo().coords)
        raise ValueError(
            f"{what} has {'NaN' if np.isnan(matrix.data[k]) else matrix.data[k]} in row {row}, "
            f"column {column}; entries must be finite{'' if signed else ' and not negative'}, "
            "with 0 where there is no link"
        )
    if not negative.any():
        np.maximum(matrix.data, 0.0, out=matrix.data)


def _refuse_rates(matrix: Sparse, what: str) -> None:
    """Refuse a generator: each diagonal entry is minus the rest of its row, or of its column."""
    leaving = -matrix.diagonal()
    if np.count_nonzero(matrix.data < 0) != np.count_nonzero(leaving > 0):
        return
    for axis, lines in (1, "rows"), (0, "columns"):
        if (np.abs(matrix.sum(axis=axis)) <= MAX_GAP * leaving.max()).all():
            raise ValueError(
                f"the {lines} of {what} sum to 0, so these are the rates Q of a chain in "
                "continuous time, not probabilities; give scipy.linalg.expm(t * Q) for steps of "
                f"time t, or I + Q / r for a rate r above {leaving.max():.8g}"
            )


def _require_rounding(
    matrix: Sparse, names: Labels | None, sums: NDArray[Any], noise: NDArray[Any]
) -> None:
    """Refuse the matrix unless printed rounding explains every row that misses 1."""
    excess = np.abs(sums - 1) - noise
    refused = excess > MAX_GAP
    near = np.flatnonzero((excess > 0) & ~refused)
    if near.size:
        refused[near] = ~_is_rounded(matrix[near], excess[near], sums[near] < 1)
    column_gap = np.abs(np.ones(sums.size) @ matrix - 1).max()
    if not refused.any():
        if column_gap > noise.max():
            return
        refused = excess > 0
    if column_gap <= min(MAX_GAP, excess.max()) or column_gap <= noise.max():
        remedy = "the columns sum to 1, so transpose it (P.T, or the transpose option for a file)"
    elif (sums[refused] == 0).all():
        remedy = "for a state that is never left, put 1 on the diagonal"
    else:
        remedy = (
            "correct the row or, if the entries are counts or weights, divide it by its sum "
            "(for a file, pass normalize=True)"
        )
    row = int(refused.argmax())
    count = np.count_nonzero(refused)
    extent = f" ({count:,} of {sums.size:,} rows are off)" if count > 1 else ""
    raise ValueError(
        f"row {_name(names, row)} of the transition matrix sums to {sums[row]:.8g}, not 1"
        f"{extent}; {remedy}"
    )


def _is_rounded(rows: Sparse, gaps: NDArray[Any], short: NDArray[Any]) -> NDArray[np.bool_]:
    """Say for each row whether it has so few digits that rounding can account for its gap.

    Rounding moves an entry by at most half a unit of its last digit. The gap therefore sets the
    most decimals, or significant digits, that the row can have been printed with.
    """
    counts = np.diff(rows.indptr)
    starts = rows.indptr[:-1]

    def fits(scale: Any, total_scale: NDArray[Any]) -> NDArray[np.bool_]:
        digits = np.floor(np.log10(total_scale / (2 * gaps)))
        units = rows.data / scale * np.repeat(10.0**digits, counts)
        return np.logical_and.reduceat(np.abs(units - np.rint(units)) <= _SINGLE * units, starts)

    zeros = np.minimum(rows.shape[1] - counts, _ROUNDED_ZEROS)
    rounded = fits(1.0, counts + short * zeros)
    if not rounded.all():
        decades = 10.0 ** np.ceil(np.log10(rows.data))
        rounded |= fits(decades, np.add.reduceat(decades, starts))
    return rounded


def _name(names: Labels | None, index: int) -> str:
    return str(index) if names is None else repr(names[index])
