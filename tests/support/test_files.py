"""One writer at a time, and writes that fail."""

import contextlib
import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
from matplotlib.figure import Figure
from support import same_counts

import engine
from engine.studies import figures
from engine.support import axes, files

CUBE = engine.Hypercube(5)
STUDY = {"runs": 100, "sweep": [{"chain": "hypercube", "n": 5}]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "times.npz"


def failing(code):
    def fail(*args, **options):
        raise OSError(code, os.strerror(code))

    return fail


def meanwhile(monkeypatch, *calls):
    """Make these calls from another thread as the next simulation begins. Gives their errors."""
    run, errors = engine.meeting.simulation.run, []

    def interrupted(*args, **options):
        monkeypatch.setattr(engine.meeting.simulation, "run", run)
        with ThreadPoolExecutor(1) as pool:
            errors.extend(str(pool.submit(call).exception()) for call in calls)
        return run(*args, **options)

    monkeypatch.setattr(engine.meeting.simulation, "run", interrupted)
    monkeypatch.setattr(files, "_WAIT_SECONDS", 0)
    return errors


def test_a_new_checkpoint_has_one_writer(path, monkeypatch):
    other = engine.meeting_times(CUBE, 10, rng=2)
    errors = meanwhile(
        monkeypatch,
        lambda: engine.meeting_times(CUBE, 100, rng=2, checkpoint=path),
        lambda: other.save(path.parent / ".." / path.parent.name / path.name),
    )
    first = engine.meeting_times(CUBE, 100, rng=1, checkpoint=path)
    assert ["in use by a job" in error for error in errors] == [True, True]
    assert same_counts(engine.load(path), first)
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_has_one_study(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "render", lambda results: ())
    errors = meanwhile(monkeypatch, lambda: engine.study(STUDY | {"seed": 2}, tmp_path))
    first = engine.study(STUDY, tmp_path)
    assert "in use by a study" in errors[0]
    assert engine.study(STUDY, tmp_path).equals(first)
    assert not list(tmp_path.rglob(".*"))


def test_another_process_holds_its_files_until_it_is_killed(path, monkeypatch):
    monkeypatch.setattr(figures, "render", lambda results: ())
    script = """if True:
        import sys
        from engine.support import files
        from engine.studies.folder import opened
        with files.reserved(sys.argv[1]), opened(sys.argv[2], []):
            print(flush=True)
            sys.stdin.read()
    """
    calls = [
        lambda: engine.meeting_times(CUBE, 10, checkpoint=path),
        lambda: engine.study(STUDY, path.parent),
    ]
    command = [sys.executable, "-c", script, path, path.parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline()
        for call in calls:
            with pytest.raises(ValueError, match="still running"):
                call()
        child.kill()
    for call in calls:
        call()
    assert not list(path.parent.rglob(".*"))


def test_removing_the_lock_file_lets_no_two_in_at_once(path):
    def visit(_):
        with contextlib.suppress(files.InUseError), files.reserved(path):
            path.touch(exist_ok=False)
            path.unlink()
            return True
        return False

    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(visit, range(200))))


def test_a_disk_without_locks_can_be_written(path, monkeypatch):
    monkeypatch.setattr(filelock.FileLock, "acquire", failing(errno.ENOLCK))
    assert same_counts(engine.meeting_times(CUBE, 10, checkpoint=path), engine.load(path))


@pytest.fixture
def no_flock(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", failing(errno.ENOSYS))
    monkeypatch.setattr(files, "_LEASE_SECONDS", 1.0)


def test_without_flock_a_live_job_is_kept_and_a_killed_one_on_another_node_is_not(path, no_flock):
    script = """if True:
        import errno, fcntl, socket, sys
        def flock(*args):
            raise OSError(errno.ENOSYS, "not implemented")
        fcntl.flock = flock
        socket.gethostname = lambda: "another-node"
        from engine.support import files
        files._LEASE_SECONDS = 1.0
        with files.reserved(sys.argv[1]):
            print(flush=True)
            sys.stdin.read()
    """
    command = [sys.executable, "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline()
        assert "another-node" in path.with_name(f".{path.name}.lease").read_text()
        with pytest.raises(ValueError, match="still running"):
            engine.meeting_times(CUBE, 10, checkpoint=path)
        child.kill()
    assert same_counts(engine.meeting_times(CUBE, 10, checkpoint=path), engine.load(path))
    assert list(path.parent.iterdir()) == [path]


def test_a_job_that_has_lost_its_lease_writes_no_more(path, no_flock, monkeypatch):
    monkeypatch.setattr(filelock.SoftFileLease, "compromise", "owner-changed")
    with pytest.raises(OSError, match="another job took over"):
        engine.meeting_times(CUBE, 10, checkpoint=path)
    assert not path.exists()


def test_a_finished_checkpoint_is_read_from_a_read_only_folder(path, monkeypatch):
    first = engine.meeting_times(CUBE, 10, checkpoint=path)
    monkeypatch.setattr(filelock.FileLock, "acquire", failing(errno.EROFS))
    monkeypatch.setattr(os, "access", lambda *args: False)
    assert same_counts(engine.meeting_times(CUBE, 10, checkpoint=path), first)


def test_the_longest_name_can_be_a_checkpoint(tmp_path):
    path = tmp_path / ("n" * 255)
    assert same_counts(engine.meeting_times(CUBE, 10, checkpoint=path), engine.load(path))


def test_a_write_waits_for_a_reader_as_windows_needs(path, monkeypatch):
    attempts = [failing(errno.EACCES), failing(errno.EACCES), os.replace]
    monkeypatch.setattr(os, "replace", lambda *args: attempts.pop(0)(*args))
    with files.atomic(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"


def test_a_failed_write_keeps_the_old_figure(tmp_path, monkeypatch):
    def fill_up(self, file, **_):
        file.write(b"half a figure")
        raise OSError("the encoder failed")

    path = tmp_path / "figure.SVG"
    axes.save(lambda ax: None, path)
    old = path.read_bytes()
    assert b"<svg" in old
    monkeypatch.setattr(Figure, "savefig", fill_up)
    with pytest.raises(OSError, match=r"the encoder failed.*figure\.SVG"):
        axes.save(lambda ax: None, path)
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]
