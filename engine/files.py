"""Writing files so that a crash or a full disk leaves the old one whole."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(name: str, value: object) -> Path:
    """Check that `value` names a file in a folder that exists."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name}={value!r} is not valid: pass the path of a file")
    path = Path(value).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{name}={str(path)!r} is not valid: name a file in a folder that exists")
    return path


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once all of it is on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{str(path)!r} is not an ordinary file: choose another path")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
