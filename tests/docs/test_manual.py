"""The manual's examples give the figures in their comments, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

from engine import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Comments whose figures the statement does not show, each with an expression that does.
WITNESSES = {
    "the truth is": "engine.mixing_time(cube).upper",
    "is isolated": "[v for v, degree in zip(graph.labels, graph.degrees) if degree == 0]",
    "if the columns sum to": "chain.P.T.sum(axis=0)",
    "had been asked for": "more.n_runs",
}


def blocks(page, language):
    """Blocks marked `py` need a cluster or a GPU, and those marked `output` must be printed."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith("mixing ") and "--scheduler" not in line]


def links(page):
    return re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))


def figures(text):
    numbers = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?", text)
    return [float(number.replace(",", "")) for number in numbers]


def run_and_check(source, capsys):
    """Run a script, and return what it printed.

    Each figure in a comment must be in what its statement prints or returns.
    """
    Path("example.py").write_text(source, "utf-8")
    lines = source.splitlines()
    names = {"__name__": "example"}
    printed = ""
    for statement in ast.parse(source).body:
        value = None
        if isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), "example.py", "eval"), names)
        else:
            exec(compile(ast.Module([statement], []), "example.py", "exec"), names)
        output = capsys.readouterr().out
        printed += output
        shown = f"{output} {value}"
        comment = lines[statement.end_lineno - 1].partition("  # ")[2]
        for words, witness in WITNESSES.items():
            if words in comment:
                shown = str(eval(witness, names))
        for figure in figures(comment):
            assert pytest.approx(figure, rel=1e-9) in figures(shown), (
                f"{comment!r} is not borne out by {shown!r}"
            )
    return printed


def test_a_wrong_figure_is_noticed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_and_check("print(1000 + 346)  # after 1,346 steps", capsys)
    with pytest.raises(AssertionError, match="not borne out"):
        run_and_check("print(1000 + 346)  # after 346 steps", capsys)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or commands(page)],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text("\n".join(blocks(page, "toml")[:1]))
    printed = run_and_check("\n".join(blocks(page, "python")), capsys)
    for output in blocks(page, "output"):
        assert output in printed
    for command in commands(page):
        assert cli.main(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    assert [target for target in links(page) if not (page.parent / target).exists()] == []
    indexes = (
        PAGES[0],
        *(ROOT / f"docs/{name}.md" for name in ("api", "mathematics", "performance")),
    )
    listed = {(index.parent / link).resolve() for index in indexes for link in links(index)}
    assert page == PAGES[0] or page.resolve() in listed
