"""The API reference has every public name, and the release has one number."""

import inspect
import re
import tomllib
from pathlib import Path

import engine
from engine import cli

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "api.md").read_text("utf-8")
LISTED = re.findall(r"^::: engine\.(\w+)", PAGE, re.M)


def public_functions():
    for name in engine.__all__:
        value = getattr(engine, name)
        members = [value]
        if inspect.ismodule(value):
            # The page names the members of a module that has no __all__.
            names = getattr(value, "__all__", re.findall(r"\w+", PAGE))
            members = [getattr(value, each, None) for each in dict.fromkeys(names)]
        yield from filter(inspect.isfunction, members)


def test_the_page_has_every_public_name():
    shown = {*LISTED, *engine.results.__all__, "RANDOM"}
    assert set(engine.__all__) - shown == set()


def test_every_public_function_says_what_it_returns():
    functions = list(public_functions())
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
