"""Print every speed target and what is measured here, as Markdown.

python -m benchmarks.targets [WORD ...]
"""

from collections.abc import Iterable, Iterator

from benchmarks import machine
from benchmarks.cases import parser, select
from benchmarks.jobs import TARGETED
from benchmarks.timing import Row


def table(rows: Iterable[tuple[str, Row]]) -> Iterator[str]:
    yield "Commit {commit}. {hardware}, cores: {threads}. {versions}.\n".format(
        **machine.describe()
    )
    yield "| Case | Measured | Target | Met | Detail |\n|---|---|---|---|---|"
    for name, row in rows:
        met = "not measured" if row.met is None else "yes" if row.met else "**no**"
        yield f"| {name} | {row.measured} | {row.target} | {met} | {row.detail} |"


def main() -> None:
    names = select(TARGETED, parser(__doc__).parse_args().words)
    for line in table((name, TARGETED[name]().judge()) for name in names):
        print(line, flush=True)


if __name__ == "__main__":
    main()
