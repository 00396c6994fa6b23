"""Every notebook, run afresh, prints what is stored in it. `make notebooks` stores it anew.

Numbers are compared exactly. So a notebook seeds every call, rounds what it prints, and prints
nothing that depends on the machine, such as a time or the pilot of a costly custom step.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))


def rerun(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": folder}},
        )
        client.execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":  # whether a progress bar appears depends on the clock
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


def shown(notebook):
    """Return the words and numbers of each text or table, without layout, and a mark for a plot."""
    found = []
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if "image/png" in output.get("data", {}):
            found.append("a plot")
        else:
            text = output.get("text") or output.data["text/plain"]
            found.append(" ".join(text.split()))
    return found


def assert_is_current(path):
    stored = shown(nbformat.read(path, as_version=4))
    assert shown(rerun(path)) == stored, "run `make notebooks`, and check the prose against it"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_what_it_prints_and_plots(path):
    assert "a plot" in shown(nbformat.read(path, as_version=4))
    assert_is_current(path)


def test_a_changed_number_is_noticed_and_a_changed_layout_is_not(tmp_path):
    path = tmp_path / "small.ipynb"
    cell = nbformat.v4.new_code_cell("print('at most', 6 * 103, 'steps')")

    def store(text):
        cell.outputs = [nbformat.v4.new_output("stream", text=text)]
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)

    store("at most   618\nsteps")
    assert_is_current(path)
    store("at most 617 steps\n")
    with pytest.raises(AssertionError, match="make notebooks"):
        assert_is_current(path)


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        nbformat.write(rerun(path), path)
