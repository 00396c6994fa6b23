"""The line of progress."""

import sys
import threading

import pytest

from engine.support.progress import Progress


@pytest.fixture(autouse=True)
def _at_once(monkeypatch):
    monkeypatch.setattr("engine.support.progress._QUIET_SECONDS", 0)


def test_a_phase_that_reports_nothing_is_still_shown(monkeypatch):
    written = threading.Event()

    class Screen:
        def write(self, text):
            if "call, pilot" in text:
                written.set()

        def flush(self):
            pass

    monkeypatch.setattr(sys, "stderr", Screen())
    with Progress(True, "call"), Progress(None, "pilot", 4):
        assert written.wait(60)


@pytest.mark.parametrize("wanted", [True, False])
def test_the_outermost_phase_decides(capsys, wanted):
    with Progress(wanted, "stages", 9, done=2), Progress(not wanted, "draws", 5) as bar:
        bar.update(3)
    shown = capsys.readouterr().err
    assert ("stages 2/9, draws" in shown) == wanted
    assert not shown.rpartition("\r")[2]  # the line is erased at the end
