"""`study`: run every case of a study, and write its table and plots."""

from __future__ import annotations

import contextlib
import io
import itertools
from typing import TYPE_CHECKING, Any

from engine.catalog import CHAINS
from engine.runtime.scheduling import Resources
from engine.studies import figures, outcomes, reading
from engine.studies.cases import Case
from engine.studies.folder import Folder, opened
from engine.support.files import PathLike, write_rows
from engine.support.progress import Progress, shown_as

if TYPE_CHECKING:
    import pandas as pd

_TABLE = "results.csv"
_COLUMNS = (
    *(
        "task",
        "eps",
        "status",
        "lower",
        "estimate",
        "upper",
        "unit",
        "scope",
        "lower_status",
        "upper_status",
    ),
    *("certified", "confidence_level", "subject", "method", "lower_method", "size", "runs"),
    *("n_unmet", "mean", "seed", "saved", "note"),
)
_COUNTS = "n", "q", "max_steps", "lower", "estimate", "upper", "runs", "n_unmet"


@shown_as("study")  # which reads `progress`
def study(
    source: reading.Source,
    out: PathLike,
    *,
    workers: int | None = None,
    executor: Any = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run sweeps over chains and options, and write a table, the saved results and plots.

    The whole study is checked before anything runs or is written. Running it again resumes it. A
    case's seed comes from the study's seed and the case's content, so other cases cannot change
    its numbers.

    Parameters
    ----------
    source : path or dict
        A TOML file, or the same structure as a dict; docs/studies.md lists the keys. File names in
        it are relative to the file, or for a dict to the working directory.
    out : path
        The folder to write to. Files there that no study wrote are left alone.
    workers, executor, device, progress
        As for `meeting_times`. Cases with ``task = "time"`` use the CPU.

    Returns
    -------
    pandas.DataFrame
        The rows of results.csv, one for each case. `lower` and `upper` are limits on the steps
        until the distance that `subject` names is at most `eps`, and `lower_status` and
        `upper_status` say how surely each holds. Where `status` is not "ok", `note` says why. The
        confidence holds for each row, not for all rows at once.

    Raises
    ------
    ValueError
        If the study is not valid, would replace someone else's file, or another study is running
        in the folder.

    Examples
    --------
    >>> import engine, tempfile
    >>> sweep = {"chain": "hypercube", "n": [16, 64], "task": "time"}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table = engine.study({"seed": 1, "sweep": [sweep]}, folder)
    >>> table["upper"].tolist()
    [29, 162]
    """
    import pandas as pd

    seed, cases = reading.read(source)
    Resources(workers, executor, device)  # refuses them before anything is written
    plots = [name for sweep in range(cases[-1].sweep) for name in figures.names(sweep + 1)]
    with opened(out, [_TABLE, *plots]) as folder:
        seed = folder.fresh_seed() if seed is None else seed
        rows = _run(cases, seed, folder, workers=workers, executor=executor, device=device)

    columns = _columns(cases)
    # Going through objects keeps whole numbers exact in columns that have gaps.
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    counts = [column for column in _COUNTS if column in columns]
    return table.astype(dict.fromkeys(counts, "Int64") | {"mean": "float64"}).infer_objects()


def _run(cases: list[Case], seed: int, folder: Folder, **resources: Any) -> list[list[Any]]:
    """Find every outcome, write the table and the plots, and return the table's rows."""
    columns = _columns(cases)
    seeds = {case: case.seed(seed) for case in cases}
    saved = {case: case.file(seeds[case]) for case in cases}
    found: dict[tuple[Any, ...], outcomes.Outcome] = {}
    results: dict[Case, outcomes.Outcome] = {}
    rows: dict[Case, list[Any]] = {}
    with Progress(None, "cases", len(cases)) as bar:
        # Saved cases go first, so that a resumed study's table is soon as full as it was.
        for case in sorted(cases, key=lambda case: not (folder.path / saved[case]).exists()):
            path = folder.path / saved[case]
            # Equal cases run once.
            if (key := (path, case.eps, case.confidence_level)) not in found:
                found[key] = outcomes.find(case, seeds[case], path, **resources)
            results[case] = found[key]
            row = _about(case) | found[key].row
            row.update(seed=seeds[case], saved=saved[case] if found[key].curves else None)
            rows[case] = [row.get(column) for column in columns]
            # On Windows a spreadsheet that shows the table locks it, which need not stop the work.
            with contextlib.suppress(PermissionError):
                _write_table(folder, [columns, *(rows[case] for case in cases if case in rows)])
            bar.update(1)
    table = [rows[case] for case in cases]
    _write_table(folder, [columns, *table])
    _write_plots(folder, [(case, results[case]) for case in cases])
    return table


def _columns(cases: list[Case]) -> list[str]:
    """The keys that the study sets, the chains' first, and then the results."""
    parameters = [p.name for case in cases for p in CHAINS[case.written["chain"]].parameters]
    written = dict.fromkeys(key for case in cases for key in case.written if key not in _COLUMNS)
    keys = dict.fromkeys(key for key in ("chain", *parameters, *written) if key in written)
    return ["sweep", *keys, *_COLUMNS]


def _about(case: Case) -> dict[str, Any]:
    written = {k: str(v) if k in ("x0", "y0") else v for k, v in case.written.items()}
    named = "sweep", "task", "eps", "scope", "confidence_level", "size"
    return written | {name: getattr(case, name) for name in named} | {"runs": None}


def _write_table(folder: Folder, rows: list[list[Any]]) -> None:
    text = io.StringIO()
    write_rows(text, rows)
    folder.write(_TABLE, text.getvalue().encode(errors="backslashreplace"))


def _write_plots(folder: Folder, results: figures.Results) -> None:
    current = []
    for _, sweep in itertools.groupby(results, lambda result: result[0].sweep):
        for name, image in figures.render(list(sweep)):
            folder.write(name, image)
            current.append(name)
    folder.prune_plots(current)
