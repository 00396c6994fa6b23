"""Matrices saved by NumPy and SciPy. Nothing is unpickled."""

import math
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from engine.data.matrices import check_matrix_size
from engine.readers.text import opened, parsing
from engine.support.memory import require_memory


def read_npy(path: Path) -> tuple[Any, None]:
    """Return the array in a ``.npy`` file."""
    with opened(path) as stream:
        _check_header(stream)
        stream.seek(0)
        return np.load(stream, allow_pickle=False), None


def read_npz(path: Path) -> tuple[Any, None]:
    """Return the one dense array, or the SciPy sparse matrix, in a ``.npz`` file."""
    remedy = "write it with numpy.savez or scipy.sparse.save_npz"
    errors = BadZipFile, KeyError, NotImplementedError
    with opened(path) as stream, parsing("the archive", remedy, *errors):
        with ZipFile(stream) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    _check_header(member)
        stream.seek(0)
        with np.load(stream, allow_pickle=False) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return _sparse(stream), None
            if len(arrays) != 1:
                raise ValueError(f"the file holds the arrays {arrays.files}; save the matrix alone")
            return arrays[arrays.files[0]], None


def _sparse(stream: IO[bytes]) -> Any:
    from scipy.sparse import load_npz

    stream.seek(0)
    matrix = load_npz(stream)
    check_matrix_size(max(matrix.shape), matrix.data.size)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # compiled code trusts the indices
    return matrix


def _check_header(stream: IO[bytes]) -> None:
    npy = np.lib.format
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    except (ValueError, TokenError) as error:
        raise ValueError(f"this is no NumPy array ({error}); write it with numpy.save") from None
    if dtype.hasobject:
        raise ValueError(
            "the file holds pickled objects, which are not safe to load; save an array of "
            "numbers, or a sparse matrix with scipy.sparse.save_npz"
        )
    require_memory(f"an array of shape {shape}", math.prod(shape) * dtype.itemsize)
