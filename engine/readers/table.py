"""The one reader of delimited text: its comments, separator, title, header and row names."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from engine.readers.fields import TUPLE, is_number, is_text, like_labels
from engine.readers.text import lines_from
from engine.support import arguments

SAMPLE_SIZE = 50  # the rows and columns that a layout is judged by
SHEET_ERROR = r"#(?:N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!)"
_SEPARATORS = "\t;,| "  # in order of preference
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", r"\s+": " "}
_MARKED = re.compile(r"[#%](?<![^\s\d].)(?<!\d%).*")
_MARKED_NAME = re.compile(rf"{SHEET_ERROR}|.[^\s#%]*[,;|\t]|.\w+ +[\d.]")  # as in '#1,0.5'
_UNSPLIT = re.compile(rf'"[^"]*"|\[\d+,\]|{TUPLE.pattern}')  # R prints the row name [1,]


class Options(NamedTuple):
    """What the caller says of a table. None leaves it to be found."""

    sep: str | None = None
    header: bool | None = None
    columns: tuple[str, ...] | None = None

    @staticmethod
    def checked(sep: Any, header: Any, columns: Any) -> "Options":
        """Return the options of `read_graph` and `read_matrix`, or refuse them."""
        if sep is not None:
            sep = _SEPARATOR_NAMES.get(str(sep), sep)
            if not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n':
                raise arguments.refusal("sep", sep, "one character, 'tab' or 'space'")
        if not isinstance(header, bool | None):
            raise arguments.refusal("header", header, "True or False")
        if columns is not None:
            listed = columns.split(",") if isinstance(columns, str) else columns
            if not (isinstance(listed, list | tuple | range) and len(listed) in (2, 3)):
                raise arguments.refusal("columns", columns, "two or three names, or numbers from 1")
            columns = tuple(str(column).strip() for column in listed)
        return Options(sep, header, columns)


NO_OPTIONS = Options()


class Row(NamedTuple):
    """The number of a line, and its cells."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """Where a table's data are in its text."""

    text: str  # with its comments blanked out
    separator: str  # a space stands for any run of spaces and tabs
    options: Options
    above: list[Row]  # the title and the header
    body: list[Row]  # the data, or the first rows of an edge list
    comment: list[str]  # a header that is written as a comment, as numpy.savetxt writes it

    @property
    def width(self) -> int:
        """The number of cells in the first row of data."""
        return len(self.body[0].cells)

    @property
    def header(self) -> list[str]:
        """The cells of the row above the data, with '' over R's row names."""
        cells = self.above[-1].cells if self.above and self.options.header is not False else []
        if len(cells) != self.width - 1 or not cells[1:] or not self.has_row_numbers():
            return cells
        is_quoted = next(lines_from(self.text, self.body[0].line)).startswith('"')
        return ["", *cells] if is_quoted or cells[0] == "V1" else cells

    def has_row_numbers(self) -> bool:
        """Say whether the first column holds distinct whole numbers."""
        firsts = {row.cells[0] for row in self.body}
        return len(firsts) == len(self.body) and all(map(str.isdecimal, firsts))

    def rows(self) -> Iterator[Row]:
        """Return all the rows of data."""
        return _rows(self.text, self.separator, self.body[0].line, self.width)

    def find(self, option: str, keys: Sequence[str], names: Sequence[str] = ()) -> list[int]:
        """Return the columns that have these names, or else these numbers from 1."""
        names = names or self.comment or self.header
        numbers = [str(i + 1) for i in range(max(self.width, len(names)))]
        lowered = [key.casefold() for key in keys], [name.casefold() for name in names]
        for wanted, choices in (keys, names), (keys, numbers), lowered:
            if all(choices.count(key) == 1 for key in wanted) and len(set(wanted)) == len(keys):
                return [choices.index(key) for key in wanted]
        raise ValueError(
            f"there is no column {' and '.join(map(repr, keys))}; give {option} distinct ones "
            f"among {', '.join(filter(None, names or numbers))}"
        )


def parse_table(
    text: str,
    options: Options = NO_OPTIONS,
    is_header: Callable[[list[str]], Any] = lambda cells: False,
    *,
    of_edges: bool = False,
) -> Table:
    """Find the table in a text. `is_header` recognizes a header by the names in it.

    Of an edge list only the first rows are split, a tuple is one cell, and every line that starts
    with # or % is a comment.
    """
    source = text
    if "#" in text or "%" in text:
        text = _MARKED.sub(lambda found: "" if _is_comment(found, of_edges) else found[0], text)
    separator = options.sep or _find_separator(text)
    if separator == " ":
        text = text.replace("\t", " ")
    if of_edges and "(" in text:  # quotes keep the commas and spaces of a tuple in its cell
        edge = r"\s" if separator == " " else rf"\n{re.escape(separator)}"
        cell = rf'"[^"\n]*"|(?<![^{edge}]) *({TUPLE.pattern})(?= *(?:[{edge}]|\Z))'
        text = re.sub(cell, lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    text = _without_margin(text, separator)
    rows = list(islice(_rows(text, separator), SAMPLE_SIZE if of_edges else None))
    start = _find_data([row.cells for row in rows[:SAMPLE_SIZE]], separator, options, is_header)
    above, body = rows[:start], rows[start:]
    if not body:
        what = "edges" if of_edges else "numbers"
        raise ValueError(f"the table is empty, with no {what}; write a row on each line")
    width = max(len(row.cells) for row in body + above[-1:] * (separator != " "))
    # A pivot table may name its rows on a line of its own, under the header.
    if len(above) > 1 and len(above[-1].cells) == 1 < len(above[-2].cells) >= width:
        width = len(above[-2].cells)
        above.pop()
    if any(len(row.cells) < width for row in body):
        body = list(islice(_rows(text, separator, body[0].line, width), len(body)))
    # A title such as 'Table 1' can have a number where the rows have theirs.
    is_short = len(body[0].cells) < width and all(len(row.cells) < width - 1 for row in above)
    if is_short and not of_edges and is_text(body[0].cells[0]) and body[1:]:
        above.append(body.pop(0))
    comment = []
    if body[0].line > 1 and options.header is not False:
        line = next(lines_from(source, body[0].line - 1)).strip()
        if line.startswith(("#", "%")) and not (above and above[-1].line == body[0].line - 1):
            comment = next(_rows(line.lstrip("#% "), separator), Row(0, [])).cells
    fits = len(comment) == width and like_labels(comment) and not (above and above[-1].cells[1:])
    return Table(text, separator, options, above, body, comment if fits else [])


def _is_comment(found: re.Match[str], of_edges: bool) -> bool:
    """Say whether text from a # or % to the end of its line is a comment, and not in a cell."""
    before = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
    if not before.strip():
        return of_edges or not _MARKED_NAME.match(found[0])
    if found[0][0] == "%" or before.count('"') % 2:
        return False
    last_cell = re.split("[,;|\t]", before)[-1].split()
    follows_number = bool(last_cell) and all(map(is_number, last_cell))
    return follows_number or (found[0][1:2] == " " and not re.search("[,;|\t]", before + found[0]))


def _find_separator(text: str) -> str:
    """Return the separator that most of the last two lines have, since they are below any title."""
    filled = filter(re.compile(r"\w").search, reversed(text[-(1 << 20) :].split("\n")))
    lines = [_UNSPLIT.sub("x", line).strip().replace("\t", "\t ") for line in islice(filled, 2)]
    return max(_SEPARATORS, key=lambda separator: sum(separator in line for line in lines))


def _rows(text: str, separator: str, start: int = 1, width: int = 0) -> Iterator[Row]:
    """Split the lines from `start` on. Empty rows are left out, as are empty cells past `width`."""
    lines = (line + "\n" for line in lines_from(text, start))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    kept = 0 if separator == " " else width  # spaces cannot mark an empty cell
    line = start
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            while len(cells) > kept and not cells[-1]:
                cells.pop()
            if any(cells):
                yield Row(line, cells)
            line = start + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; look for an unclosed quote") from None


def _without_margin(text: str, separator: str) -> str:
    """Remove the empty columns to the left of the table. A title may stand in them."""
    removed = 1
    while removed and not any(cells[0] for _, cells in _rows(text, separator) if cells[1:]):
        text, removed = re.subn(f'(?m)^(?: *|""){re.escape(separator)}', "", text)
    return text


def _find_data(
    rows: list[list[str]], separator: str, options: Options, is_header: Callable[[list[str]], Any]
) -> int:
    """Return the number of rows that make up the title and the header."""
    lower = rows[len(rows) // 2 :]
    width = max(map(len, [row for row in lower if any(map(is_number, row))] or lower), default=0)
    if options.header is False:
        full = [at for at, row in enumerate(rows) if len(row) == width]
        return min([_below_text(rows, width), *full])
    widest = width if separator == " " else max(map(len, rows), default=0)
    asked = [name.casefold() for name in options.columns or () if is_text(name)]
    for at, row in enumerate(rows):
        has_asked = asked and set(asked) <= set(map(str.casefold, row))
        if len(row) <= widest and (has_asked or is_header(row)):
            return at + 1
        if row[1:] and all(map(is_number, row[:2])):
            break
    start = _below_text(rows, width)
    if options.header:
        is_found = start and max(width - 1, min(width, 2)) <= len(rows[start - 1]) <= widest
        return start if is_found else start + 1
    # pandas and R leave the corner empty, which marks a header even if its names are numbers.
    firsts = [row[0] for row in rows[start + 1 :]]
    if firsts and all(firsts) and not rows[start][0] and len(rows[start]) >= width:
        return start + (like_labels(rows[start]) or set(firsts) <= set(rows[start]))
    return start


def _below_text(rows: list[list[str]], width: int) -> int:
    """Return the first row below those that have text where the lower rows have numbers."""
    numeric = []
    for i in range(min(width, SAMPLE_SIZE)):
        cells = [row[i] for row in rows[len(rows) // 2 :] if i < len(row)]
        n_numbers = sum(is_number(cell) or cell.lower() == "inf" for cell in cells)
        if n_numbers > sum(map(is_text, cells)):
            numeric.append(i)
    start = 0
    for at, row in enumerate(rows if numeric else []):
        n_numbers = sum(map(is_number, row))
        has_text = any(is_text(row[i]) for i in numeric if i < len(row))
        if not has_text and (len(row) >= width or 2 * n_numbers > len(row)):
            return start
        # A row that starts with two numbers, or has one under a header, is data in spite of text.
        is_under_header = at and len(rows[at - 1]) == len(row) == width and row[0]
        if (n_numbers and is_under_header) or (row[1:] and all(map(is_number, row[:2]))):
            return start
        if has_text or len(row) == 1:
            start = at + 1
    return 0
