"""Saved results: one .npz file with no pickle. The format is set out in docs/saved-results.md."""

import hashlib
import inspect
import json
import zipfile
import zlib
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

import engine
from engine.chains.base import Chain
from engine.chains.starts import RANDOM, Start
from engine.data.graphs import Graph
from engine.jobs.claim import Claim
from engine.jobs.job import Job
from engine.meeting.result import MeetingTimes
from engine.support import files
from engine.support.progress import shown_as
from engine.support.status import Status

FORMAT = "coupling-engine meeting times"
VERSION = 2

Arrays = dict[str, np.ndarray]
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    OSError,
)


def save(times: MeetingTimes, path: files.PathLike) -> None:
    """Write a result to exactly this path, atomically."""
    path, arrays = files.as_path("path", path), {"values": times.values, "counts": times.counts}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "package_version": version("coupling-engine"),
        "stream_version": times._stream_version,
        "seed": str(times.seed),
        "n_unmet": times.n_unmet,
        "max_steps": times.max_steps,
        "claim": asdict(times.claim),
    }
    described, job_arrays = times._recipe if times._job is None else _recipe(times._job)
    text = json.dumps({**header, **described}, default=_plain_label)
    with files.atomic(path) as file:
        np.savez(
            file,
            header=np.frombuffer(text.encode(), np.uint8),
            allow_pickle=False,
            **arrays,
            **job_arrays,
        )


@shown_as("reading")
def load(path: files.PathLike, chain: Chain | None = None) -> MeetingTimes:
    """Read a result that `MeetingTimes.save` or a checkpoint wrote.

    Parameters
    ----------
    path : str or path
    chain : CustomChain, optional
        A file holds no code. Without its custom chain a result can be used, but not extended.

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
                return _result(_upgraded(header), arrays, chain)
        except _OtherChainError:
            raise ValueError(
                f"{path} was made with another chain: pass that one, or none"
            ) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a saved result ({error}): restore it from a copy, "
                "or run the job again"
            ) from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this release reads up to {VERSION}: "
        "upgrade coupling-engine"
    )


def fingerprint(chain: Chain) -> str:
    """Return a hash of all that a chain's runs depend on. Labels are no part of that."""

    def compute() -> str:
        if hasattr(chain, "_fingerprint"):
            return chain._fingerprint()
        arguments, arrays = _arguments(chain)
        arguments.pop("labels", None)
        digest = hashlib.sha256(json.dumps([type(chain).__name__, arguments]).encode())
        for array in arrays.values():
            digest.update(array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
        return digest.hexdigest()

    return chain.remember("fingerprint", compute)


class _OtherChainError(Exception):
    pass


def _recipe(job: Job) -> tuple[dict[str, Any], Arrays]:
    """The header's entries and the arrays that say how to make more runs."""
    chain = job.chain
    arguments, arrays = (None, {}) if hasattr(chain, "_fingerprint") else _arguments(chain)
    arrays |= {f"start{i}": s.array for i, s in enumerate(job.starts) if s.array is not None}
    kinds = [start.kind for start in job.starts]
    return {
        "chain": {
            "kind": type(chain).__name__,
            "fingerprint": fingerprint(chain),
            "arguments": arguments,
        },
        "job": {"scope": job.scope, "starts": kinds, "coupling": job.coupling, "lag": job.lag},
    }, arrays


def _arguments(chain: Chain) -> tuple[dict[str, Any], Arrays]:
    """A built-in chain keeps each argument of its constructor as an attribute."""
    arguments = {name: getattr(chain, name) for name in inspect.signature(type(chain)).parameters}
    # `weight` only says how the input was read. No chain's runs depend on the graph's weights.
    arguments.pop("weight", None)
    if "graph" in arguments:
        graph = arguments.pop("graph")
        return arguments | {"n_vertices": graph.n_vertices, "labels": graph.labels}, {
            "edges": graph.edges
        }
    if "P" in arguments:
        P = arguments.pop("P")
        return arguments, {"indptr": P.indptr, "indices": P.indices, "data": P.data}
    return arguments, {}


def _plain_label(label: Any) -> Any:
    if isinstance(label, range):
        return {"range": [label.start, label.stop, label.step]}
    return label.item() if isinstance(label, np.number | np.bool) else str(label)


def _hashable(label: Any) -> Any:
    if isinstance(label, dict):
        return range(*label["range"])
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def _built(kind: str, arguments: dict[str, Any], arrays: Arrays) -> Chain:
    maker, arguments = getattr(engine, kind, None), dict(arguments)
    if not (isinstance(maker, type) and issubclass(maker, Chain)):
        raise ValueError(f"{kind!r} is not a chain")
    labels = _hashable(arguments.pop("labels", None))
    if "edges" in arrays:
        edges = arrays["edges"]
        graph = Graph.from_edges(arguments.pop("n_vertices"), edges[:, 0], edges[:, 1])
        arguments["graph"] = Graph(graph.indptr, graph.indices, labels, edges)
    if "data" in arrays:
        from scipy.sparse import csr_array

        n = len(arrays["indptr"]) - 1
        P = csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(n, n))
        P.check_format()
        arguments |= {"P": P, "labels": labels}
    return maker(**arguments)


def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """Bring the header of an older format up to this one."""
    if header["version"] < 2:
        claim = header["claim"]
        claim["status"] = Status.ESTIMATE if claim["lag"] else Status.CERTIFIED
    return header


def _result(header: dict[str, Any], arrays: Arrays, chain: Chain | None) -> MeetingTimes:
    values, counts, job = arrays.pop("values"), arrays.pop("counts"), None
    recipe: dict[str, Any] = {name: header[name] for name in ("chain", "job") if name in header}
    if recipe:
        stored, options = recipe["chain"], recipe["job"]
        if chain is not None and not (
            isinstance(chain, Chain) and fingerprint(chain) == stored["fingerprint"]
        ):
            raise _OtherChainError
        if chain is None and stored["arguments"] is not None:
            chain = _built(stored["kind"], stored["arguments"], arrays)
        if chain is not None:
            starts = tuple(
                Start(kind, arrays.get(f"start{i}")) for i, kind in enumerate(options["starts"])
            )
            job = Job(
                _fitted(chain, starts),
                options["scope"],
                starts,
                options["coupling"],
                options["lag"],
            )
    counted = values, counts, header["n_unmet"], header["max_steps"], int(header["seed"])
    return MeetingTimes(
        *counted, Claim(**header["claim"]), job, header["stream_version"], (recipe, arrays)
    )


def _fitted(chain: Chain, starts: tuple[Start, ...]) -> Chain:
    """The chain for these starts, which are checked again since kernels trust them."""
    rows = [start.array[0] for start in starts if start.kind == "state" and start.array is not None]
    chain = chain.for_starts(*rows, *(RANDOM for start in starts if start.kind == "random"))
    for row in rows:
        chain.read_start("a start", chain.label(row))
    for start in starts:
        if start.kind == "law":
            chain.read_start("a start", start.array)
    return chain
