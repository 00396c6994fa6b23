"""Plot the speed of saved runs over commits, a panel for each group of jobs.

python -m benchmarks.plot [WORD ...] [--saved FOLDER] [--out FILE]
"""

import json
import math
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.cases import parser, select
from benchmarks.machine import SAVED

_NAMED = 6  # lines in each panel: those that moved most


def history(folder: Path) -> tuple[pd.DataFrame, str]:
    """Return runs a second, by commit and job, on the machine of the latest run; and its name."""
    runs = [json.loads(path.read_text()) for path in folder.glob("*/[0-9]*.json")]
    runs = [run for run in runs if "engine" in run["machine_info"]]
    if not runs:
        raise SystemExit(f"{folder} holds no saved run: run make bench first")

    def machine(run: dict) -> str:
        return "{hardware}, cores: {threads}".format(**run["machine_info"]["engine"])

    latest = machine(max(runs, key=lambda run: run["datetime"]))
    runs.sort(
        key=lambda run: (pd.Timestamp(run["commit_info"]["time"] or 0).value, run["datetime"])
    )
    speeds: dict[str, dict[str, float]] = {}
    for run in runs:
        if machine(run) == latest:
            speeds.setdefault(run["machine_info"]["engine"]["commit"], {}).update(
                (job["name"], job["extra_info"]["runs_per_second"])
                for job in run["benchmarks"]
                if job["extra_info"]
            )
    return pd.DataFrame(list(speeds.values()), index=list(speeds)), latest


def draw(speeds: pd.DataFrame, title: str) -> Figure:
    relative = speeds / speeds.bfill().iloc[0]
    groups = relative.T.groupby(lambda name: name.partition(":")[0], sort=False)
    columns = min(3, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = Figure((6 * columns, 3.5 * rows + 0.5), layout="constrained")
    figure.suptitle(f"Speed relative to each job's first saved run\n{title}")
    for place, (group, jobs) in enumerate(groups, 1):
        ax = figure.add_subplot(rows, columns, place, title=group, yscale="log")
        moved = jobs.map(math.log).abs().max(axis=1).nlargest(_NAMED).index
        for name, line in jobs.iterrows():
            named = {"label": name.partition(": ")[2], "zorder": 3}
            ax.plot(line.to_numpy(), ".-", **named if name in moved else {"color": "0.8"})
        ax.set_xticks(range(len(speeds)), speeds.index, rotation=30, ha="right")
        ax.set_ylim(min(0.65, 0.9 * jobs.min(axis=None)), max(1.6, 1.1 * jobs.max(axis=None)))
        ax.yaxis.set_major_locator(LogLocator(2, (1, 1.5)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}x"))
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.grid(alpha=0.3)
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--saved", type=Path, default=SAVED, metavar="FOLDER")
    arguments.add_argument("--out", type=Path, default=SAVED / "history.png", metavar="FILE")
    args = arguments.parse_args()
    speeds, machine = history(args.saved)
    draw(speeds[select(speeds.columns, args.words)], machine).savefig(args.out)
    print(args.out)


if __name__ == "__main__":
    main()
