"""`study`: run every case of a study, and write its table and plots."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from engine.catalog import CHAINS
from engine.runtime.scheduling import Resources
from engine.studies import cluster, figures, fits, outcomes, points, reading
from engine.studies.cases import Case
from engine.studies.folder import Folder, opened
from engine.studies.outcomes import ERRORS, FROM_SLOWEST, QUANTITIES, SLOWEST_COLUMNS, Outcome, Work
from engine.support.arguments import Device
from engine.support.files import PathLike, write_rows
from engine.support.progress import Progress, shown_as
from engine.tasks import STARTS

if TYPE_CHECKING:
    import pandas as pd

_TABLE = "results.csv"
_FITS = "fits.csv"
_AVERAGES = "averages.csv"
_GROWTH = 1.1  # the table is rewritten when it has grown by this factor, so writing is linear
_COLUMNS = (
    *("task", "eps", "status", *QUANTITIES, "unit", "scope", "lower_status", "upper_status"),
    *("certified", "confidence_level", "subject", "method", "lower_method", "estimate_method"),
    *("size", "runs", "n_unmet", "mean", *ERRORS, *SLOWEST_COLUMNS, "seed", "saved", "note"),
)
_COUNTS = "n", "q", "max_steps", "member", *QUANTITIES, FROM_SLOWEST, "runs", "n_unmet"


@shown_as("study")  # which reads `progress`
def study(
    source: reading.Source,
    out: PathLike,
    *,
    workers: int | None = None,
    executor: Any = None,
    device: Device = "cpu",
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run sweeps over chains and options, and write their table, fits, figures and results.

    The whole study is checked before anything runs or is written. Running it again resumes it. A
    case's seed comes from the study's seed and the case's content, so other cases cannot change
    its numbers.

    Parameters
    ----------
    source : path or dict
        A TOML file, or the same structure as a dict; docs/studies.md lists the keys. File names in
        it are relative to the file, or for a dict to the working directory.
    out : path
        The folder to write to. Files there that no study wrote are left alone. A finished study
        can be read back from a read-only folder.
    device : {"cpu", "cuda"}
        Only cases with ``task = "bound"`` use a GPU.

    Returns
    -------
    pandas.DataFrame
        The rows of results.csv, one for each case. `lower` and `upper` are bounds on the steps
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
    Resources(workers, executor, device)  # checks these arguments before anything is written
    columns = _columns(cases)
    plots = [name for sweep in range(cases[-1].sweep) for name in figures.names(sweep + 1)]
    with opened(out, [_TABLE, _FITS, *[_AVERAGES] * ("member" in columns), *plots]) as folder:
        seed = folder.fresh_seed() if seed is None else seed
        rows = _run(cases, seed, folder, workers=workers, executor=executor, device=device)

    # Going through objects keeps whole numbers exact in columns that have gaps.
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    types = dict.fromkeys(["mean", *ERRORS, f"{FROM_SLOWEST}_standard_error"], "float64")
    for column in (column for column in _COUNTS if column in columns):
        is_whole = all(value is None or isinstance(value, int) for value in table[column])
        types[column] = "Int64" if is_whole else "Float64"
    return table.astype(types).infer_objects()


def _run(cases: list[Case], study_seed: int, folder: Folder, **resources: Any) -> list[list[Any]]:
    """Find every outcome, write the tables and the figures, and return the main table's rows."""
    columns = _columns(cases)
    equal: dict[tuple[Any, ...], list[Case]] = defaultdict(list)  # cases that run as one
    for case in cases:
        seed = case.seed(study_seed)
        equal[seed, case.file(seed), case.eps, case.confidence_level].append(case)
    duplicates = {group[0]: group for group in equal.values()}
    work = [(group[0], seed, folder.path / file) for (seed, file, *_), group in equal.items()]
    results: dict[Case, Outcome] = {}

    def rows() -> list[list[Any]]:
        return [_row(case, results[case], columns) for case in cases if case in results]

    def save_progress() -> None:
        # On Windows a spreadsheet that shows the table locks it, which need not stop the work.
        with contextlib.suppress(PermissionError):
            if folder.is_writable and results:
                folder.write({_TABLE: _csv([columns, *rows()])})

    due = 0.0
    with Progress(None, "cases", len(cases)) as bar, contextlib.ExitStack() as if_stopped:
        if_stopped.callback(save_progress)
        for first, outcome in _outcomes(work, resources):
            results |= dict.fromkeys(duplicates[first], outcome)
            bar.update(len(duplicates[first]))
            if len(results) >= due:
                save_progress()
                due = _GROWTH * len(results)
        if_stopped.pop_all()
    table = _csv([columns, *rows()])
    if folder.is_writable:
        folder.write({_TABLE: table})
        _write_summaries(folder, {case: results[case] for case in cases}, columns)
    elif (folder.path / _TABLE).read_bytes() != table:
        warnings.warn(f"{folder.path} is read-only, and its tables are out of date", stacklevel=4)
    return rows()


def _outcomes(work: list[Work], options: dict[str, Any]) -> Iterator[tuple[Case, Outcome]]:
    """Yield each case's outcome. Saved ones go first, so a resumed table is soon full again."""
    done = set()
    for case, seed, path in [each for each in work if each[2].exists()]:
        done.add(case)
        yield case, outcomes.find(case, seed, path, **options)
    by_seed = defaultdict(set)  # the folder is listed once, not for each case
    for file in work[0][2].parent.glob("*-*"):
        by_seed[file.name.split("-")[1]].add(file)
    # Cases with one seed share their runs, so workers get one case a seed, and only new seeds.
    fresh = {each[1]: each for each in work if f"{each[1]:014x}" not in by_seed}
    if options["executor"] is not None and len(fresh) > 1:
        for case, outcome in cluster.attempts([*fresh.values()], Resources(**options)):
            done.add(case)
            yield case, outcome
    for case, seed, path in work:
        related = by_seed[f"{seed:014x}"]
        if case not in done:
            outcomes.start_from_fewer_runs(case, path, related)
            yield case, outcomes.find(case, seed, path, **options)
        related.add(path)


def _columns(cases: list[Case]) -> list[str]:
    """The keys that the study sets, the chains' first, and then the results."""
    parameters = [p.name for case in cases for p in CHAINS[case.written["chain"]].parameters]
    written = dict.fromkeys(key for case in cases for key in case.written if key not in _COLUMNS)
    keys = dict.fromkeys(key for key in ("chain", *parameters, *written) if key in written)
    return ["sweep", *keys, *_COLUMNS]


def _row(case: Case, outcome: Outcome, columns: list[str]) -> list[Any]:
    """A case's row of the table: what was asked, and what was found."""
    row = {key: str(value) if key in STARTS else value for key, value in case.written.items()}
    named = "sweep", "task", "eps", "scope", "confidence_level", "size"
    row |= {name: getattr(case, name) for name in named} | {"runs": None} | outcome.row
    if not case.call.has_curve:
        row |= {"eps": None, "scope": None}
    return [row.get(column) for column in columns]


def _csv(rows: list[list[Any]]) -> bytes:
    text = io.StringIO()
    write_rows(text, rows)
    return text.getvalue().encode(errors="backslashreplace")


def _write_summaries(folder: Folder, results: dict[Case, Outcome], columns: list[str]) -> None:
    """Write the fits, any averages and the figures, and remove those of an earlier study."""
    sweeps = points.points_of(results)
    tables = {_FITS: _csv(fits.table(sweeps))}
    written = {key for case in results for key in case.written}
    if "member" in written:
        keys = [key for key in columns if key in written and key != "member"]
        tables[_AVERAGES] = _csv(points.averages(sweeps, keys))
    folder.write(tables)
    plots = {name: content for sweep in sweeps.values() for name, content in figures.render(sweep)}
    folder.write(plots)
    folder.prune(tables | plots, [_AVERAGES])
