"""What a cell of a table holds: a number, a label, or a tuple or dict that NetworkX printed."""

import math
import re
import unicodedata
from collections.abc import Iterable

from engine.data.matrices import Labels

BLANKS = ("", "-", "\N{EN DASH}", "\N{EM DASH}", ".")
MISSING = ("NA", "<NA>", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null")
#: A number whose point or comma could separate thousands.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_NO_VALUE = re.compile(r"<?na>?|#?n/a|none|null|[-+]?(nan|inf)", re.IGNORECASE)
_FORTRAN = re.compile(r"[-+]?(\d*\.\d*[dD][-+]?|\d+[dD][-+])\d+")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)(\.0+|\.[0-9]+[eE]\+[0-9]{1,2}|[eE]\+[0-9]{2})?")
_FLAT = r'[^()"\n]'
#: A vertex such as ``(0, 1)``, nested at most three deep.
TUPLE = re.compile(rf"(?=\([^\n,]*,)\((?:{_FLAT}|\((?:{_FLAT}|\({_FLAT}*+\))*+\))*+\)")
#: The attributes of an edge, which end its line.
ATTRIBUTES = re.compile(r"""(?m)(\{(?<=[ \t,;|]\{)(?:['"].*)?\})[ \t]*(?:#.*)?$""")
_ATTRIBUTE = re.compile(r"""['"]([^'"]+)['"]: *(?:np\.\w+\()?['"]?([^,)}'"]*)""")


def attributes_in(literal: str) -> dict[str, str]:
    """Return an edge's attributes, with text for values. A nested dict makes them all NaN."""
    attributes = dict(_ATTRIBUTE.findall(literal))
    return attributes if literal.count("{") == 1 else dict.fromkeys(attributes, "nan")


def number(cell: str) -> float | None:
    """Return the value of 0.25, 0,25, 25%, 1/4 or 2.5D-01, and None for anything else."""
    cell = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
    if ("D" in cell or "d" in cell) and _FORTRAN.fullmatch(cell):
        cell = cell.lower().replace("d", "e")
    numerator, slash, denominator = cell.removesuffix("%").partition("/")
    try:
        value = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return None
    if not math.isfinite(value):
        return None
    return value / 100 if cell.endswith("%") else value


def is_number(cell: str) -> bool:
    """Say whether a cell is a finite number."""
    return not cell[:1].isalpha() and number(cell) is not None


def is_text(cell: str) -> bool:
    """Say whether a cell is neither a number, nor blank, nor the mark of a missing number."""
    return not (is_number(cell) or cell in BLANKS or _NO_VALUE.fullmatch(cell))


def like_labels(cells: list[str]) -> bool:
    """Say whether the cells are distinct and none could be a probability other than 0 or 1."""
    return len(set(cells)) == len(cells) and not any(0 < (number(cell) or 0) < 1 for cell in cells)


def refuse_thousands(cells: Iterable[tuple[int, str]]) -> None:
    """Refuse 1,234 among other numbers, unless one of them shows that its mark is decimal.

    Each cell comes with the number of its line.
    """
    grouped: dict[str, str] = {}
    decimal_marks: set[str] = set()
    has_others = False
    for line, cell in cells:
        if found := THOUSANDS.fullmatch(cell):
            grouped.setdefault(found[1], f"line {line} has {cell!r}")
        elif cell.strip("0") not in BLANKS:
            has_others = True
            decimal_marks.update(mark for mark in ".," if mark in cell)
    for mark, place in grouped.items():
        if mark not in decimal_marks and (has_others or len(grouped) > 1):
            raise ValueError(
                f"{place}, which could be thousands or decimals; write thousands with no "
                "separator, or add a 0 to the decimals"
            )


def as_labels(cells: Iterable[str]) -> Labels:
    """Return integers if every cell is one (7, 7.0 or 7.0e+00), and tidied text otherwise."""
    names = tuple(" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
    if all(_INTEGER.fullmatch(name) and float(name).is_integer() for name in names):
        return tuple(int(name if name.lstrip("-").isdigit() else float(name)) for name in names)
    return names
