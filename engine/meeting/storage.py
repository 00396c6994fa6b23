"""Saved results: one .npz file with no pickle. The format is set out in docs/saved-results.md."""

import json
import zipfile
import zlib
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from engine.chains.base import KINDS, Chain, Record
from engine.chains.starts import RANDOM, Start
from engine.jobs.groups import Groups
from engine.jobs.job import Claim, Job
from engine.meeting.result import MeetingTimes
from engine.runtime.summaries import Tally
from engine.support import arguments, files
from engine.support.progress import shown_as
from engine.support.result import Status

FORMAT = "coupling-engine meeting times"
VERSION = 3

Arrays = dict[str, np.ndarray]
_BAD_ARCHIVE = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError
_BAD_CONTENT = LookupError, AttributeError, TypeError, ValueError


def save(times: MeetingTimes, path: files.PathLike) -> None:
    """Write a result to exactly this path, atomically."""
    path = files.as_path("path", path)
    job = times._job
    header = {
        "format": FORMAT,
        "version": VERSION,
        "package_version": version("coupling-engine"),
        "streams": job.streams() if job and times._streams is None else times._streams,
        "seed": None if times.seed is None else str(times.seed),
        "n_unmet": times.n_unmet,
        "max_steps": times.max_steps,
        "claim": asdict(times.claim),
        "group_size": times._groups.size if times._groups else 1,
    }
    ranks = times._groups.tally if times._groups else Tally()
    described, job_arrays = times._recipe if job is None else _recipe(job)
    text = json.dumps({**header, **described}, default=_plain_label)
    with files.atomic(path) as file:
        np.savez(
            file,
            header=np.frombuffer(text.encode(), np.uint8),
            allow_pickle=False,
            values=times.values,
            counts=times.counts,
            rank_values=ranks.values,
            rank_counts=ranks.counts,
            **job_arrays,
        )


@shown_as("reading")
def load(path: files.PathLike, chain: Chain | None = None) -> MeetingTimes:
    """Read a result that `MeetingTimes.save` or a checkpoint wrote.

    Parameters
    ----------
    chain : CustomChain, optional
        A file holds no code. Without its custom chain a result can be used, but not extended.

    Returns
    -------
    MeetingTimes

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer release, or was made with another chain.
    """
    path = files.as_path("path", path)
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if archive.zip is not None and archive.zip.testzip() is not None:
                    raise ValueError("a checksum is wrong")
                arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            if header["format"] != FORMAT:
                raise ValueError("it has another format")
            if header["version"] <= VERSION:
                return _result(header, arrays, chain)
        except _OtherChainError:
            raise ValueError(
                f"{path} was made with another chain: pass that one, or none"
            ) from None
        except (*_BAD_ARCHIVE, *_BAD_CONTENT) as error:
            raise ValueError(
                f"{path} is damaged, or is not a saved result ({error}): restore it from a copy, "
                "or run the job again"
            ) from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this release reads up to {VERSION}: "
        "upgrade coupling-engine"
    )


class _OtherChainError(Exception):
    pass


def _recipe(job: Job) -> tuple[dict[str, Any], Arrays]:
    """The header's entries and the arrays that say how to make more runs."""
    chain = job.chain
    settings, arrays = chain.to_record()
    starts = {f"start{i}": s.array for i, s in enumerate(job.starts) if s.array is not None}
    kinds = [start.kind for start in job.starts]
    stored = {"kind": chain.kind, "fingerprint": chain.fingerprint(), "arguments": settings}
    options = {"scope": job.scope, "starts": kinds, "coupling": job.coupling, "lag": job.lag}
    for start in job.starts:
        if start.kind == "past":
            options["drawn_by"] = start.sampler
    return {"chain": stored, "job": options}, arrays | starts


def _plain_label(label: Any) -> Any:
    if isinstance(label, range):
        return {"range": [label.start, label.stop, label.step]}
    return label.item() if isinstance(label, np.number | np.bool) else str(label)


def _hashable(label: Any) -> Any:
    if isinstance(label, dict):
        return range(*label["range"])
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def _result(header: dict[str, Any], arrays: Arrays, chain: Chain | None) -> MeetingTimes:
    if header["version"] < 2:
        claim = header["claim"]
        claim["status"] = Status.ESTIMATE if claim["lag"] else Status.CERTIFIED
        header["streams"] = {}  # format 1 gave no scheme a version, so its runs are never extended
    if header["version"] < 3:
        header["group_size"] = 1
    names = "rank_values", "rank_counts"
    values, counts = (arguments.whole_numbers(name, arrays.pop(name, [])) for name in names)
    size = header["group_size"]
    return MeetingTimes(
        values=arrays.pop("values"),
        counts=arrays.pop("counts"),
        n_unmet=header["n_unmet"],
        max_steps=header["max_steps"],
        seed=None if header["seed"] is None else int(header["seed"]),
        claim=Claim(**header["claim"]),
        _job=_job(header, arrays, chain) if "job" in header else None,
        _groups=Groups(size, Tally(values, counts)) if size > 1 else None,
        _streams=header["streams"],
        _recipe=({name: header[name] for name in ("chain", "job") if name in header}, arrays),
    )


def _job(header: dict[str, Any], arrays: Arrays, chain: Chain | None) -> Job | None:
    """The stored job, or None if its chain was not passed and cannot be built."""
    stored = header["chain"]
    if chain is None:
        if (chain := _built(stored, arrays)) is None:
            return None
    elif not isinstance(chain, Chain) or chain.fingerprint() != stored["fingerprint"]:
        raise _OtherChainError
    options = header["job"]
    drawn_by = options.get("drawn_by", "")
    starts = tuple(
        Start(kind, arrays.get(f"start{i}"), drawn_by if kind == "past" else "")
        for i, kind in enumerate(options["starts"])
    )
    # The starts are checked again, since kernels trust them.
    rows = [start.array[0] for start in starts if start.kind == "state" and start.array is not None]
    chain = chain.for_starts(*rows, *(RANDOM for start in starts if start.kind == "random"))
    for row in rows:
        chain.read_start("a start", chain.label(row))
    for start in starts:
        if start.kind == "law":
            chain.read_start("a start", start.array)
    group_size = header["group_size"]
    return Job(chain, options["scope"], starts, options["coupling"], options["lag"], group_size)


def _built(stored: dict[str, Any], arrays: Arrays) -> Chain | None:
    """The stored chain, unless it is code, or has arguments that only an older release took."""
    if stored["arguments"] is None:
        return None
    settings = {name: _hashable(value) for name, value in stored["arguments"].items()}
    try:
        return KINDS[stored["kind"]].from_record(settings, arrays)
    except ValueError:
        own = {name: array for name, array in arrays.items() if not name.startswith("start")}
        if Record(stored["arguments"], own).fingerprint(stored["kind"]) == stored["fingerprint"]:
            return None
        raise
