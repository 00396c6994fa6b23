"""Compare the working tree with a git revision, and exit 1 unless it is as fast.

    python -m benchmarks.compare REVISION [WORD ...]

With no WORD, it times a job for each scheme and public call; an empty WORD selects every job. It
fails if a job is slower, if the working tree cannot run one, or if no job ran on both trees.
"""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import verdict
from benchmarks.cases import parser, select
from benchmarks.jobs import COMPARED, JOBS
from benchmarks.machine import ROOT, SAVED

SCREENING_ROUNDS = 7
CONFIRMING_ROUNDS = 12  # in each of several pairs of processes, whose memory layouts differ
CONFIRMING_PAIRS = 3
ABSENT = "not in the revision"
FAILING = "SLOWER", "BROKEN"


class JobError(Exception):
    """A tree cannot run a job."""

    def __init__(self, tree: Path, message: str) -> None:
        super().__init__(message)
        self.tree = tree


class Worker:
    """A process that times jobs with one tree's engine."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.process: subprocess.Popen[str] | None = None

    def ask(self, name: str, count: int | None = None, seed: int = 0) -> float:
        if self.process is None:
            command, pipe = [sys.executable, "-m", "benchmarks.worker"], subprocess.PIPE
            self.process = subprocess.Popen(
                command, cwd=self.tree, stdin=pipe, stdout=pipe, text=True
            )
        request = json.dumps({"name": name, "count": count, "seed": seed})
        print(request, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            self.close()
            raise JobError(self.tree, "its process died")
        if "error" in (reply := json.loads(line)):
            raise JobError(self.tree, reply["error"])
        return reply["value"]

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()
            self.process = None


@dataclass
class Timings:
    """Seconds for one run or call, round by round."""

    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    error: JobError | None = None

    @property
    def ratios(self) -> list[float]:
        return [new / old for old, new in zip(self.old, self.new, strict=True)]

    def add_rounds(self, name: str, old: Worker, new: Worker, rounds: int) -> None:
        try:
            count = int(min(new.ask(name), old.ask(name)))
            for seed in range(len(self.old), len(self.old) + rounds):
                sides = [(old, self.old), (new, self.new)]
                for worker, seconds in sides if seed % 2 else reversed(sides):
                    seconds.append(worker.ask(name, count, seed) / count)
        except JobError as error:
            self.error = error


@contextlib.contextmanager
def _workers(tree: Path) -> Iterator[tuple[Worker, Worker]]:
    with contextlib.closing(Worker(tree)) as old, contextlib.closing(Worker(ROOT)) as new:
        yield old, new


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise SystemExit(f"git {' '.join(arguments)}: {done.stderr.decode().strip()}")
    return done.stdout


def _check_out(revision: str) -> Path:
    """Return a folder with the revision's code and today's benchmarks. Its compile cache stays."""
    commit = _git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    tree = SAVED / "revisions" / commit
    if not tree.exists():
        tree.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=tree.parent))
        subprocess.run(["tar", "-x", "-C", partial], input=_git("archive", commit), check=True)
        partial.rename(tree)
    shutil.rmtree(tree / "benchmarks", ignore_errors=True)
    shutil.copytree(ROOT / "benchmarks", tree / "benchmarks")
    return tree


def _report(name: str, timings: Timings) -> str:
    """Print a row, and return its verdict."""
    if error := timings.error:
        word = "BROKEN" if error.tree == ROOT else ABSENT
        print(f"{name:44}  {word}: {error}", flush=True)
        return word
    ratios = timings.ratios
    old, new, ratio = map(statistics.median, (timings.old, timings.new, ratios))
    slower = verdict.is_slower(ratios)
    word = "SLOWER" if slower else "unconfirmed" if ratio > verdict.MARGIN else "ok"
    print(f"{name:44}{old:11.3g}{new:11.3g}{ratio:9.2f}{len(ratios):8}  {word}", flush=True)
    return word


def compare(tree: Path, names: Sequence[str]) -> dict[str, str]:
    """Print a row a job, suspects last, and return each job's verdict."""
    print(f"{'':44} revision s     tree s    ratio  rounds")
    verdicts = {}
    suspects = {}
    with _workers(tree) as workers:
        for name in names:
            timings = Timings()
            timings.add_rounds(name, *workers, SCREENING_ROUNDS)
            if not timings.error and verdict.is_suspect(timings.ratios):
                suspects[name] = Timings()  # the rounds that raised the suspicion are no evidence
            else:
                verdicts[name] = _report(name, timings)
    for _ in range(CONFIRMING_PAIRS):
        with _workers(tree) as workers:
            for name, timings in suspects.items():
                timings.add_rounds(name, *workers, CONFIRMING_ROUNDS)
    return verdicts | {name: _report(name, timings) for name, timings in suspects.items()}


def main(argv: Sequence[str] | None = None) -> int:
    args = parser(__doc__, "revision").parse_args(argv)
    names = select(JOBS, args.words) if args.words else COMPARED
    verdicts = compare(_check_out(args.revision), names)
    failed = [name for name, word in verdicts.items() if word in FAILING]
    n_compared = sum(word not in (ABSENT, "BROKEN") for word in verdicts.values())
    if failed:
        print(f"slower or broken: {'; '.join(failed)}")
    elif not n_compared:
        print("nothing was compared: the revision can run none of these jobs")
    else:
        print(f"no slowdown in the {n_compared} of {len(verdicts)} jobs that both trees can run")
    return int(bool(failed) or not n_compared)


if __name__ == "__main__":
    sys.exit(main())
