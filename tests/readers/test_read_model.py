"""UAI files and their evidence."""

import gzip
import itertools
import json
import math
import warnings

import numpy as np
import pytest
from support import log_weights

import engine
from engine import cli, read_model

pytestmark = pytest.mark.filterwarnings("error")

PAIR = "MARKOV\n2\n2 2\n1\n2 0 1\n\n4\n2 1 1 2\n"
# Sizes that differ, a constant, scopes that descend and repeat, a zero, and variable 4 in none.
SIZES = [2, 3, 1, 2, 4]
FACTORS = [
    ([1, 0], [1, 2, 3, 4, 5, 0]),
    ([], [2.5]),
    ([0, 1], [0.5, 1, 2, 7, 3, 1]),
    ([3], [1, 6]),
    ([3, 2], [2, 9]),
    ([3], [0.25, 2]),
    ([1, 3], [1, 2, 3, 5, 8, 13]),
]


def uai(sizes, factors, entry=repr):
    lines = ["MARKOV", len(sizes), " ".join(map(str, sizes)), len(factors)]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope, _ in factors]
    lines += [f"{len(table)}\n" + "\t".join(map(entry, table)) for _, table in factors]
    return "\n".join(map(str, lines))


def weight(x):
    if any(value >= size for value, size in zip(x, SIZES, strict=True)):
        return 0
    return math.prod(
        np.reshape(table, [SIZES[v] for v in scope])[tuple(x[v] for v in scope)]
        for scope, table in FACTORS
    )


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


def assert_weights(model, observed):
    states = np.array(list(itertools.product(range(4), repeat=5)))
    expected = [weight(x) * all(x[v] == value for v, value in observed.items()) for x in states]
    np.testing.assert_allclose(np.exp(log_weights(model, states)), expected, rtol=1e-13)
    assert engine.count(model).log_estimate == pytest.approx(math.log(sum(expected)), rel=1e-13)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.uai", uai(SIZES, FACTORS)),
        ("m.UAI.gz", uai(SIZES, FACTORS).replace("\n", " ").replace("MARKOV", "BAYES")),
        ("m.uai", "# a note\r\n" + uai(SIZES, FACTORS, "{:E}".format).replace("\n", "\r\n")),
        ("m.UAI.LG", uai(SIZES, FACTORS, lambda w: repr(math.log(w)) if w else "-inf")),
    ],
    ids=["plain", "one line", "notes", "logarithms"],
)
def test_every_state_has_the_product_of_its_factors(save, name, text):
    assert_weights(read_model(save(name, text)), {})


@pytest.mark.parametrize("text", ["2 1 2 4 0", "1\n2\n4 0\n1 2\n", "3 1 2 1 2 4 0"])
@pytest.mark.parametrize("name", ["m.uai", "m.uai.gz"])
def test_evidence_beside_the_model_is_applied_with_a_notice(save, name, text):
    path = save(name, uai(SIZES, FACTORS))
    save("m.uai.evid", text)
    with pytest.warns(UserWarning, match=r"fixed 2 .*m\.uai\.evid.*evidence=None"):
        assert_weights(read_model(path), {1: 2, 4: 0})
    assert_weights(read_model(path, evidence=None), {})
    assert_weights(read_model(path, evidence=save("other.txt", "1 0 1")), {0: 1})


@pytest.mark.parametrize("text", ["", "0\n", "1\n0\n"])
def test_empty_evidence_needs_no_notice(save, text):
    save("m.uai.evid", text)
    assert engine.count(read_model(save("m.uai", PAIR))).log_estimate == pytest.approx(math.log(6))


@pytest.mark.parametrize(
    ("name", "text", "log_z"),
    [
        ("m.uai", uai([3], []), math.log(3)),
        ("m.uai", uai([1, 1], [([0, 1], [5])]), math.log(5)),
        ("m.uai", uai([2, 2, 2], [([0], [1e300, 3e300])] * 2), math.log(40) + 600 * math.log(10)),
        (
            "m.uai",
            uai([2, 2], [([0], ["1e-400", "3e-400"])], str),
            math.log(8) - 400 * math.log(10),
        ),
        ("m.uai.LG", uai([2, 2], [([1, 0], [-900] * 4)]), math.log(4) - 900),
    ],
    ids=["no factors", "one state", "overflow", "underflow", "logarithms"],
)
def test_unusual_models_keep_their_total(save, name, text, log_z):
    assert engine.count(read_model(save(name, text))).log_estimate == pytest.approx(log_z, 1e-13)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends before its first word"),
        (PAIR.replace("MARKOV", "ID"), "line 1 has 'ID'.*MARKOV or BAYES"),
        (uai([2] * 3, [([0, 1, 2], [1] * 8)]), "line 5 .*factor 0 .*pairwise"),
        (PAIR[:-3], "ends before the end of table 0"),
        (PAIR + "7\n", "line 9 has '7'.*should end"),
        (PAIR.replace("2 0 1", "2 1 2"), "line 5 has '2'.*from 0 to 1"),
        (PAIR.replace("2 0 1", "2 1 1"), "name each once"),
        (PAIR.replace("\n4\n", "\n3\n"), "line 7 .* 4 entries"),
        (PAIR.replace("2 2\n", "2 0\n"), "size of variable 1"),
        (PAIR.replace("1 1 2", "1 -1 2"), "line 8 has '-1'.*LG"),
        (PAIR.replace("1 1 2", "1 0,5 2"), "line 8 has '0,5'"),
        (PAIR.replace("1 1 2", "nan 1 2"), "'nan'"),
        (PAIR.replace("1 1 2", "inf 1 2"), "'inf'"),
        (PAIR.replace("2 1 1 2", "0 0 0 0"), "weight 0"),
        (PAIR.replace("2 1 1 2", "1 1 1 1e-900"), "however the factors are scaled"),
        (uai([2, 10**9], []), "variable 1 has 1,000,000,000 values"),
    ],
)
def test_broken_models_are_refused(save, text, message):
    with pytest.raises(ValueError, match=rf"m\.uai: .*{message}"):
        read_model(save("m.uai", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 0", "from 0 to 1"),
        ("1 0 2", "value of variable 0"),
        ("2 0 0 0 1", "give it one"),
        ("2 0 0", "ends before"),
        ("2 0 0 1", "one sample"),
        ("2\n1 0 0\n1 0 1", "2 samples"),
        ("2 0 0 1 1", "no feasible state"),
    ],
)
def test_broken_evidence_is_refused(save, text, message):
    save("m.uai.evid", text)
    with pytest.raises(ValueError, match=rf"m\.uai\.evid: .*({message})"):
        read_model(save("m.uai", PAIR.replace("1 1 2", "0 1 2")))


def test_the_command_line_counts_with_and_without_evidence(save, capsys):
    command = ["count", "model", str(save("m.uai", PAIR)), "--json"]
    save("m.uai.evid", "1 0 1")
    assert cli.main([*command, "--evidence", "none"]) == 0
    assert json.loads(capsys.readouterr().out)["log_estimate"] == pytest.approx(math.log(6))
    with warnings.catch_warnings(action="default"):
        assert cli.main(command) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["log_estimate"] == pytest.approx(math.log(3))
    assert "note: fixed 1 of the variables" in err


def test_other_files_are_refused(save):
    with pytest.raises(ValueError, match="no model format"):
        read_model(save("m.txt", PAIR))
    with pytest.raises(ValueError, match=r"absent\.evid: cannot read"):
        read_model(save("m.uai", PAIR), evidence="absent.evid")


@pytest.mark.parametrize(
    ("size", "transposed", "right"),
    [(2, ".9 .4 .1 .6", ".9 .1 .4 .6"), (3, ".5 .1 .3 .2 .2 .7", ".5 .3 .2 .1 .2 .7")],
)
def test_the_transposed_tables_of_pgmpy_are_refused(save, size, transposed, right):
    start = f"BAYES 2  2 {size}  2  1 0  2 0 1  2 .3 .7  {2 * size} "
    with pytest.raises(ValueError, match=r"factor 1 is transposed.*rows do not sum to 1"):
        read_model(save("m.uai", start + transposed))
    read_model(save("m.uai", start + right))
    read_model(save("m.uai", start.replace("BAYES", "MARKOV") + transposed))


def test_two_samples_of_evidence_are_not_read_as_one(save):
    path = save("m.uai", "MARKOV 4  2 2 2 2  0")
    for text in "2\n0\n1 3 1\n", "2\n1 0 1\n1 3 1\n":
        with pytest.raises(ValueError, match="2 samples"):
            read_model(path, evidence=save("two.evid", text))
    for text in "2 0 1 3 1", "2\n0 1\n3 1\n", "2\n0 1 3 1\n":
        read_model(path, evidence=save("one.evid", text))
