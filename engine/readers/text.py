"""A file's bytes as text."""

import gzip
import zlib
from pathlib import Path


def format_suffix(path: Path) -> str:
    """Return the lower-case suffix that names the format, looking past ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    """Return the text of a plain or gzipped file, with every line end as a newline."""
    from charset_normalizer import from_bytes

    try:
        data = path.read_bytes()
        if path.suffix.lower() == ".gz":
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot read the file ({cause}); check its name and contents") from None
    # A few labels among many digits are too little to tell the legacy code pages apart.
    match = from_bytes(data, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise ValueError("the file is not text in a known encoding; save it as UTF-8")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")
