"""A file, or the sheet of a workbook, as bytes, as text and as lines."""

import bz2
import gzip
import io
import lzma
import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, compress, count, islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

from engine.readers.fields import is_number
from engine.support.memory import require_memory

_BLOCK_CHARS = 1 << 18
_ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252"]
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def plain_name(path: Path) -> str:
    """Return the file's name without ``.gz``, ``.bz2`` or ``.xz``."""
    return path.stem if path.suffix.lower() in _OPENERS else path.name


@contextmanager
def parsing(what: str, remedy: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` into a `ValueError` that names the remedy."""
    try:
        yield
    except errors as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot read {what} ({cause}); {remedy}") from None


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a plain or compressed file."""
    errors = OSError, EOFError, zlib.error, lzma.LZMAError
    with (
        parsing("the file", "check its name and contents", *errors),
        _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream,
    ):
        yield stream


def read_text(path: Path) -> str:
    """Return the text of a plain or compressed file, with every line end as a newline."""
    from charset_normalizer import from_bytes

    with opened(path) as stream:
        require_memory("the file's text", 3 * path.stat().st_size)
        data = stream.read()
    # The library scores an encoding by how much the result looks like prose, which fails on a file
    # of digits. So the first encoding in which the bytes are valid is taken.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None)
    if match is None:
        raise ValueError("the file is not text in a known encoding; save it as UTF-8")
    text = str(match)
    if "\0" in text:
        raise ValueError(
            "the file holds NUL characters, so it is binary, or UTF-16 or UTF-32 with no "
            "byte-order mark; save it as UTF-8"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sheet_as_text(path: Path) -> str:
    """Return the one sheet with a table, with tabs, and each row on the line of its number."""
    import pandas as pd

    errors = BadZipFile, KeyError, SyntaxError
    with opened(path) as stream, parsing("the workbook", "save it as .xlsx", *errors):
        data = io.BytesIO(stream.read())
        book = pd.read_excel(data, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    # A cell with an error comes as NaN, which must not pass for an empty one.
    sheets = {name: sheet.fillna("#VALUE!") for name, sheet in book.items() if sheet.size}
    tables = [name for name, sheet in sheets.items() if any(map(is_number, sheet.to_numpy().flat))]
    if len(names := tables or list(sheets)) != 1:  # a lone sheet may list names alone
        found = f"tables on the sheets {', '.join(map(repr, names))}" if names else "no rows"
        raise ValueError(f"the workbook has {found}; save one table in a workbook, or as CSV")
    if len(sheets) > 1:
        warnings.warn(f"read the sheet {names[0]!r}, the only one with numbers", stacklevel=5)
    sheet = sheets[names[0]].map(lambda cell: " ".join(cell.split()))
    return str(sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n"))


def _line_blocks(text: str) -> Iterator[list[str]]:
    """Split a block at a time: ten million separate strings would take most of a gigabyte."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARS)
        end = len(text) if end < 0 else end
        yield text[start:end].split("\n")
        start = end + 1


def lines_from(text: str, first: int = 1) -> Iterator[str]:
    """Return the lines from number `first` on. They are counted from 1."""
    return islice(chain.from_iterable(_line_blocks(text)), first - 1, None)


def line_at(text: str, position: int) -> int:
    """Return the number, from 1, of the line that holds a position."""
    return text.count("\n", 0, position) + 1


def bad_line(text: str, number: int, remedy: str) -> ValueError:
    """Return the refusal that quotes a line."""
    return ValueError(f"line {number} is {next(lines_from(text, number), '')[:60]!r}; {remedy}")


def load_rows(text: str, first: int, fields: list[Any], comment: str, remedy: str) -> np.ndarray:
    """Parse the lines from number `first` on into records, or refuse the first bad one."""
    numbers = count(first)  # it advances as NumPy takes each line
    try:
        with warnings.catch_warnings(action="ignore"):  # of a file with no rows
            lines = compress(lines_from(text, first), numbers)
            return np.loadtxt(lines, np.dtype(fields), comments=comment, ndmin=1)
    except ValueError:
        raise bad_line(text, next(numbers) - 1, remedy) from None
