"""Writing files so that a crash, a full disk or a second writer leaves the old one whole."""

import contextlib
import csv
import errno
import hashlib
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_LONGEST_NAME = 200  # bytes that leave room for a lock's suffix on any file system
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP  # from network mounts
_LEASE_SECONDS = 10.0  # a holder that has not renewed its lease for so long is taken to be dead
_WAIT_SECONDS = 1.0  # for another program's single read or write
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")
_reserved: ContextVar[tuple[tuple[Path, Any], ...]] = ContextVar("paths and locks", default=())


class InUseError(ValueError):
    """Another job is writing to this file or folder."""


def as_path(name: str, value: object) -> Path:
    """Check that `value` names a file in a folder that exists."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name}={value!r} is not valid: pass the path of a file")
    path = Path(value).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{name}={str(path)!r} is not valid: name a file in a folder that exists")
    return path


def locate(name: str, folder: PathLike | None) -> Path:
    """Return the file that `name` means, relative to `folder` or else to the working directory."""
    return Path(folder or "", os.path.expanduser(name))


@contextlib.contextmanager
def reserved(path: PathLike, wait: float = 0.0, refusal: str = "") -> Iterator[None]:
    """Keep other threads and processes from writing `path`, or raise `InUseError(refusal)`.

    The lock is on a hidden file beside `path`, and does not outlive a killed process.
    """
    import filelock

    target = _ordinary(path)
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= _LONGEST_NAME else hashlib.sha256(name).hexdigest()
    with contextlib.ExitStack() as cleanup:
        try:
            lock = _lock(target.with_name(f".{stem}.lock"), wait, cleanup)
        except filelock.Timeout:
            raise InUseError(
                refusal
                or f"{str(path)!r} is in use by a job that is still running, and is left as it is: "
                "wait for that job, or use another path"
            ) from None
        except OSError:
            if is_writable(target.parent):
                raise
            lock = None  # a read-only folder needs none, and a finished job can be read from it
        cleanup.callback(_reserved.reset, _reserved.set((*_reserved.get(), (target, lock))))
        yield


def _lock(marker: Path, wait: float, cleanup: contextlib.ExitStack) -> Any:
    """Take the operating system's lock, or on a file system that has none, a lease."""
    import filelock

    lock: filelock.BaseFileLock = filelock.FileLock(marker, wait, fallback_to_soft=False)
    try:
        cleanup.enter_context(lock)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # A thread renews the lease. Only by watching it can another node tell that its job is dead.
        lock = filelock.SoftFileLease(
            marker.with_suffix(".lease"),
            lease_duration=_LEASE_SECONDS,
            timeout=1.5 * _LEASE_SECONDS,
        )
        _remove(marker)
        cleanup.enter_context(lock)
    else:
        # This runs before the release. filelock rejects a lock won on a file that is gone.
        # Windows cannot remove an open file, and there filelock removes it afterwards.
        cleanup.callback(_remove, marker)
    return lock


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once all of it is on the disk.

    A path that another job has `reserved` is refused.
    """
    target = _ordinary(path)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    held = dict(_reserved.get())
    if any(getattr(lock, "compromise", None) for lock in held.values()):
        raise OSError(errno.EBUSY, "another job took over while this one was paused", str(path))
    try:
        with contextlib.nullcontext() if target in held else reserved(path, _WAIT_SECONDS):
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):  # a new file, or a disk that has no modes
                shutil.copymode(target, partial)
            _replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        _remove(partial)


def _ordinary(path: PathLike) -> Path:
    """The file that `path` leads to, which must not be a device or a pipe."""
    target = Path(path).resolve()
    with contextlib.suppress(OSError):  # one call, since the file may vanish between two
        if not stat.S_ISREG(target.stat().st_mode):
            raise ValueError(f"{str(path)!r} is not an ordinary file: choose another path")
    return target


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader or a virus scanner has it open."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.02)
    os.replace(source, target)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    writer = csv.writer(file, lineterminator="\n")
    for row in rows:
        writer.writerow(
            f"'{cell}" if type(cell) is str and cell.startswith(_FORMULA_MARKS) else cell
            for cell in row
        )
