"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest

from engine import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Blocks marked `py` need a cluster or a GPU."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith("mixing ") and "--scheduler" not in line]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or commands(page)],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text("\n".join(blocks(page, "toml")[:1]))
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert runpy.run_path("example.py")
    for command in commands(page):
        assert cli.main(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf-8")
