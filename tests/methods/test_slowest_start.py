"""The bound from the slowest start that was found, where nothing bounds all starts."""

import json

import networkx as nx
import numpy as np
import pytest

import engine
from engine import methods
from engine.estimators.mixing_time import curves_of
from engine.methods import coupling
from engine.methods.base import Figure, Finding, best
from engine.results import Status

FLIP = engine.Colorings(nx.path_graph(4), 4, "flip")  # perfect samples, and no bounding chain
OPTIONS = {"exact": False, "effort": 0.1, "confidence_level": 1 - 1e-6, "rng": 0}


@pytest.fixture
def no_theorems(monkeypatch):
    monkeypatch.delitem(methods.METHODS, "theorems")


def test_it_holds_for_its_start_and_is_kept_apart_from_the_upper_bound(no_theorems):
    result = engine.mixing_time(FLIP, **OPTIONS)
    truth = engine.exact.mixing_time(FLIP, x0=result.slowest_start)
    assert (result.upper, result.upper_status) == (None, "not established")
    assert truth <= result.slowest_start_upper <= 5 * truth
    t = np.arange(10 * truth)
    curves = curves_of(result, t)
    assert "upper" not in curves
    assert (curves["slowest_start_upper"] >= engine.exact.tv(FLIP, t, result.slowest_start)).all()
    saved = json.loads(json.dumps(result.to_dict()))
    assert saved["slowest_start_upper"] == result.slowest_start_upper
    assert saved["slowest_start_upper_status"] == "certified"
    assert " no bound on the mixing time, but from slowest_start alone at most" in str(result)
    assert any("slowest start found only" in line.get_label() for line in result.plot().lines)


def test_it_has_its_own_share_of_the_error_probability(no_theorems, monkeypatch):
    shares = []
    monkeypatch.setattr(coupling, "_run", lambda *args: shares.append(args[-2]) or Finding())
    engine.mixing_time(FLIP, **OPTIONS)
    assert shares == pytest.approx([1e-6 / 2])


def test_it_is_not_tried_where_there_is_an_upper_bound(no_theorems):
    for chain, x0 in (engine.Colorings(nx.path_graph(4), 6), None), (FLIP, (0, 1, 0, 1)):
        result = engine.mixing_time(chain, x0=x0, **OPTIONS)
        assert result.upper is not None
        assert (result.slowest_start_upper, result.slowest_start_upper_method) == (None, "")


def test_it_is_dropped_if_another_start_is_shown_to_be_slower():
    own = Finding(slowest_start_upper=Figure(9, Status.CERTIFIED, "runs", start="a"))
    for start, kept in ("a", own.slowest_start_upper), ("b", None):
        lower = Finding(lower=Figure(5, Status.CERTIFIED, "events", start=start))
        assert best([lower, own]).slowest_start_upper == kept


def test_a_study_has_a_column_for_it_and_reads_it_back(no_theorems, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.studies.figures.render", lambda points: ())  # it is slow
    sweep = {"chain": "colorings", "graph": "torus:4x4", "q": 9, "dynamics": ["flip", "heat-bath"]}
    study = {"seed": 0, "sweep": [sweep | {"task": "time", "effort": 0.1}]}
    table = engine.study(study, tmp_path)
    assert table.slowest_start_upper.isna().tolist() == [False, True]
    assert table.certified.tolist() == [False, True]
    assert table.equals(engine.study(study, tmp_path))
