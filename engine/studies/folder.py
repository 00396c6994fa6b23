"""A study's folder, and its record of which files there are the study's own."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from engine.runtime.seeds import seed_from
from engine.support import arguments, files

_FORMAT = 1
_RECORD = "study.json"


class Folder:
    """Where a study writes. It replaces or removes only files that it has on record.

    Saved cases need no record: a name is a hash of its content, and a file that holds anything else
    is refused when it is read.
    """

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        """Open the folder, unless someone else's file has one of the `wanted` names."""
        self.path = path
        self.is_writable = files.is_writable(path)
        record: dict[str, Any] = {"fresh_seed": None, "files": []}
        if os.path.lexists(path / _RECORD):
            record = read_json(path / _RECORD, fresh_seed=int | None, files=list)
        self._seed = record["fresh_seed"]
        self._own = set(map(str, record["files"]))
        self._require_free(wanted)
        if self.is_writable:
            _make_folders(self.path / "cases", self.path / "plots")
        elif not self._own:
            raise ValueError(f"{str(path)!r} is read-only: choose another folder")

    def fresh_seed(self) -> int:
        """Return the seed of a study that names none, drawn once for this folder."""
        if self._seed is None:
            self._seed = seed_from(None)
            self._record(self._own)
        return arguments.whole("fresh_seed", self._seed)

    def write(self, contents: dict[str, bytes]) -> None:
        """Write each file atomically. They are recorded first, so a kill leaves none unrecorded."""
        if new := sorted(contents.keys() - self._own):
            self._require_free(new)
            self._record(self._own.union(new))
        for name, content in contents.items():
            with files.atomic(self.path / name) as file:
                file.write(content)

    def prune(self, current: Iterable[str], tables: Iterable[str]) -> None:
        """Remove the study's own plots, and those of its `tables`, that are not `current`."""
        # Only what is found in the folder is removed, whatever paths the record holds.
        found = {f"plots/{path.name}" for path in (self.path / "plots").iterdir()}
        found |= {name for name in tables if (self.path / name).exists()}
        stale = (found - set(current)) & self._own
        for name in stale:
            (self.path / name).unlink()
        self._record(self._own - stale)

    def _require_free(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.path / name
            if path.is_symlink() or (path.exists() and name not in self._own):
                raise ValueError(
                    f"{str(path)!r} was not written by a study, and would be replaced: "
                    "move it, or choose another folder"
                )

    def _record(self, own: set[str]) -> None:
        write_json(self.path / _RECORD, {"fresh_seed": self._seed, "files": sorted(own)})
        self._own = own


@contextlib.contextmanager
def opened(out: files.PathLike, wanted: Iterable[str]) -> Iterator[Folder]:
    """Give the folder to this study alone, until it ends."""
    path = Path(out).expanduser()
    _make_folders(path)
    refusal = (
        f"{str(path)!r} is in use by a study that is still running, and is left as it is: "
        "wait for that study, or choose another folder"
    )
    with files.reserved(path / _RECORD, refusal=refusal):
        yield Folder(path, wanted)


def _make_folders(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path) and not path.is_dir():
            raise ValueError(f"{str(path)!r} is not a folder: move it, or choose another folder")
    for path in paths:
        path.mkdir(parents=True, exist_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` and the format's version, atomically."""
    with files.atomic(path) as file:
        file.write(json.dumps({"format": _FORMAT, **content}, allow_nan=False).encode())


def read_json(path: Path, **types: Any) -> dict[str, Any]:
    """Read what `write_json` wrote, which must hold fields of the given types."""
    cause = "is damaged, or was not written by a study: move it"
    with contextlib.suppress(ValueError, KeyError, TypeError):
        content = json.loads(path.read_bytes())
        version = content["format"]
        if version > _FORMAT:
            cause = f"has the newer format {version}: upgrade coupling-engine"
        elif all(isinstance(content[name], kind) for name, kind in types.items()):
            return {name: content[name] for name in types}
    raise ValueError(f"{str(path)!r} {cause}, or choose another folder")
