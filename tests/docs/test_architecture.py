"""The worked examples of a new chain and a new method run, in a copy of the source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")


@pytest.mark.parametrize("script", ["try_coins.py", "try_holding.py"])
def test_the_worked_example_runs(tmp_path, script):
    for folder in "engine", "kernels":
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.nb?"))
    files = re.findall(r"^```py\n# (\S+)\n(.*?)^```", PAGE, re.M | re.S)
    for name, source in files:
        (tmp_path / name).write_text(source, "utf-8")
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (len(files), done.returncode) == (5, 0), done.stderr


def test_the_files_that_it_names_exist():
    names = set(re.findall(r"`([\w/]+\.(?:py|json))`", PAGE))
    folders = ROOT, ROOT / "engine", ROOT / "kernels"
    assert names
    assert [name for name in names if not any((each / name).exists() for each in folders)] == []
