"""A journal gives back the chunks of the same task, and nothing else."""

import pickle
import zlib

import numpy as np
import pytest

from engine.runtime import journal
from engine.runtime.batch import LANES
from engine.runtime.scheduling import Resources, Task
from engine.runtime.seeds import PILOT_KEY
from engine.runtime.summaries import Sums

ONE = Resources(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.journal"


def unfinished(path, *tasks, stamp="stamp", label="runs"):
    """The totals of tasks, given as (key, value of each run), in a call that is then stopped."""
    with pytest.raises(KeyboardInterrupt), journal.kept(path, stamp):  # noqa: PT012
        totals = [
            ONE.total(Task(lambda batch, value=value: value * len(batch), key), 100, label)
            for key, value in tasks
        ]
        raise KeyboardInterrupt
    return totals


def test_a_task_is_known_by_its_key_and_its_order_whatever_its_label(path):
    assert unfinished(path, (1, 1), (2, 2), (1, 3)) == [100, 200, 300]
    again = unfinished(path, (2, 0), (3, 0), (1, 0), (1, 0), (1, 0), label="other")
    assert again == [200, 0, 100, 300, 0]


def test_tasks_on_the_shared_key_of_pilots_are_run_again(path):
    unfinished(path, (PILOT_KEY, 1))
    assert unfinished(path, (PILOT_KEY, 2)) == [200]


def test_a_journal_runs_no_code_and_serves_no_other_stamp(path):
    record = zlib.compress(pickle.dumps(("stamp", (1, 0, 100, 1), (100, pytest.fail, 0))))
    path.write_bytes(len(record).to_bytes(8, "little") + record)
    assert unfinished(path, (1, 1)) == [100]
    assert unfinished(path, (1, 2)) == [100]
    assert unfinished(path, (1, 3), stamp="other") == [300]


def test_sums_that_are_stopped_after_every_chunk_round_as_unbroken_ones(path):
    task = Task(lambda batch: Sums.of([np.sqrt(batch.runs)]), 1, LANES)
    found = None
    n_stops = 0
    while found is None:
        try:
            with journal.kept(path, "stamp", seconds=-1):
                found = ONE.total(task, 10 * LANES + 1)
        except journal.OutOfTimeError:
            n_stops += 1
    assert (n_stops, path.exists()) == (11, False)
    assert found.total == ONE.total(task, 10 * LANES + 1).total
