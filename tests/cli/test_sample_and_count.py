"""``mixing sample`` and ``mixing count``."""

import json
import math

import networkx as nx
import numpy as np

import engine
from engine import cli


def test_the_command_line_samples_and_counts(capsys, tmp_path):
    assert cli.main(["sample", "ising", "cycle:5", "--beta", "-0.2", "-n", "3", "--seed", "4"]) == 0
    printed = np.loadtxt(capsys.readouterr().out.splitlines(), delimiter=",")
    np.testing.assert_array_equal(
        printed, engine.sample(engine.Ising(nx.cycle_graph(5), -0.2), 3, rng=4)
    )
    assert (
        cli.main(
            [
                "count",
                "hardcore",
                "cycle:5",
                "--fugacity",
                "1",
                "--json",
                "--seed",
                "0",
                "--confidence",
                "0.999999",
            ]
        )
        == 0
    )
    record = json.loads(capsys.readouterr().out)
    assert record["log_low"] < math.log(11) < record["log_high"]


def test_a_label_that_looks_like_a_formula_is_printed_as_text(capsys, tmp_path):
    (tmp_path / "P.csv").write_text(",=A1,b\n=A1,1,0\nb,1,0\n")
    assert cli.main(["sample", "matrix", str(tmp_path / "P.csv")]) == 0
    assert capsys.readouterr().out == "'=A1\n"
