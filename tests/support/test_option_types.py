"""The string options of public calls are `Literal`s, so that a type checker finds a typo."""

import inspect
import typing

import networkx as nx
import pytest

import engine
from engine.support.arguments import Coupling

OPTIONS = "scan", "dynamics", "walk", "device", "coupling", "lag", "metric", "loops"
CALLS = [getattr(engine, name) for name in engine.__all__ if name != "MeetingTimes"]


@pytest.mark.parametrize("option", OPTIONS)
def test_every_public_call_names_the_words_of_an_option(option):
    for call in filter(callable, CALLS):
        function = call.__init__ if inspect.isclass(call) else call
        if parameter := inspect.signature(function).parameters.get(option):
            hint = str(parameter.annotation)
            assert "Literal" in hint or hint == "Device", (call, hint)


def test_the_type_of_couplings_has_those_of_the_chains():
    ring = nx.cycle_graph(5)
    chains = [
        *(engine.Hypercube(3, walk) for walk in ("lazy", "active")),
        *(engine.Colorings(ring, q, rule) for q in (4, 7) for rule in ("metropolis", "heat-bath")),
        engine.Matchings(ring),
        engine.Ising(ring, 1),
        engine.FiniteChain([[0.5, 0.5], [0.5, 0.5]]),
    ]
    for chain in chains:
        assert {*chain.couplings, *chain.worst_couplings} <= {*typing.get_args(Coupling)}
