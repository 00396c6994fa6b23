"""The API reference describes every public name, and the release has one number."""

import enum
import inspect
import re
import tomllib
from pathlib import Path

import engine
from engine import cli
from engine.support.docstrings import public

ROOT = Path(__file__).parents[2]
PAGES = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
LISTED = re.findall(r"^::: engine\.(\w+)", PAGES, re.M)
PUBLIC = list(dict.fromkeys(public(getattr(engine, name) for name in engine.__all__)))


def section(value, title):
    """Return the description of each name in a section of a docstring, empty if it has none."""
    body = inspect.getdoc(value).partition(f"{title}\n{'-' * len(title)}\n")[2].split("\n\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*).*((?:\n .*)*)", body, re.M)
    return {name: text.strip() for names, text in entries for name in names.split(", ")}


def test_every_parameter_and_attribute_is_described():
    assert {engine.Ising, engine.TVBound.upper, engine.couplings.normal} <= set(PUBLIC)
    missing = []
    for value in PUBLIC:
        if inspect.isclass(value) and issubclass(value, Exception | enum.Enum):
            continue
        described = {}
        if value in vars(engine.results).values():
            for base in filter(PUBLIC.__contains__, value.__mro__):
                described |= section(base, "Attributes")
        else:
            described = section(value, "Parameters")
            assert set(described) <= set(inspect.signature(value).parameters), value
        names = [name for name in inspect.signature(value).parameters if name != "self"]
        entries = [(name, described.get(name)) for name in names if not name.startswith("_")]
        entries += section(value, "Attributes").items()
        missing += [f"{value.__qualname__}: {name}" for name, text in entries if not text]
    assert missing == []


def test_the_page_has_every_public_name():
    shown = {*LISTED, *engine.results.__all__, "RANDOM"}
    assert set(engine.__all__) - shown == set()


def test_every_public_function_says_what_it_returns():
    functions = [f for f in filter(inspect.isfunction, PUBLIC) if "." not in f.__qualname__]
    assert engine.distributions.tv_distance in functions
    for function in functions:
        text = inspect.getdoc(function)
        # A summary that begins "Return ..." needs no section that would only repeat it.
        assert text.startswith("Return ") or "\nReturns\n-------\n" in text, function


def test_every_result_class_is_public():
    calls = filter(inspect.isfunction, (getattr(engine, name) for name in engine.__all__))
    returned = {inspect.signature(call).return_annotation for call in calls}
    layers = "engine.estimators", "engine.meeting"
    results = {each for each in returned if getattr(each, "__module__", "").startswith(layers)}
    assert engine.results.MixingTime in results
    assert results <= {getattr(engine.results, name) for name in engine.results.__all__}


def test_the_release_has_one_number(capsys):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    newest = re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
    assert project["version"] == newest == engine.__version__
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"mixing {newest}\n"
