"""The one reader of delimited text: its separator, comments, title, header and row names."""

from typing import Any, NamedTuple

from engine.support import arguments

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", r"\s+": " "}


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
