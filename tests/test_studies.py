import csv
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import engine
from engine.cli import main
from engine.studies import figures, outcomes, reading

CUBE = {"chain": "hypercube", "n": 8}
LAZY = "0.9,0.1\n0.3,0.7\n"
TOML = 'seed = 1\nruns = 500\n[[sweep]]\nchain = "hypercube"\nn = [8, 16]\n'
render = figures.render


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """Drawing takes most of a small study's time, so only the tests of plots do it."""
    monkeypatch.setattr(figures, "render", lambda results: ())


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


def run(out, *sweeps, **top):
    return engine.study({"seed": 1, "runs": 500, **top, "sweep": list(sweeps)}, out)


def cases(**sweep):
    return reading.read({"sweep": [sweep]})[1]


def forbid(monkeypatch, name):
    monkeypatch.setattr(name, lambda *args, **kwargs: pytest.fail(f"{name} was called"))


def test_rows_match_the_library_and_the_saved_results(out):
    table = run(out, CUBE | {"n": [8, 16], "walk": ["lazy", "active"]})
    assert len(table) == 4
    for row in table.itertuples():
        chain = engine.Hypercube(row.n, row.walk)
        direct = engine.meeting_times(chain, 500, rng=row.seed)
        assert row.upper == direct.tv_bound().steps_to(0.25)
        assert row.lower == engine.exact.mixing_time(chain) <= row.upper
        assert (row.status, row.scope, row.certified) == ("ok", "worst", True)
        assert np.array_equal(engine.load(out / row.saved).counts, direct.counts)
    written = pd.read_csv(out / "results.csv")
    assert list(written) == list(table)
    assert written["seed"].tolist() == table["seed"].tolist()


def test_numbers_depend_on_content_alone(out):
    alone = run(out / "a", CUBE).iloc[0]
    among = run(out / "b", CUBE | {"n": 4}, CUBE | {"n": [16, 8], "walk": "lazy"}).iloc[-1]
    assert (alone["saved"], alone["mean"]) == (among["saved"], among["mean"])
    assert run(out / "a", CUBE, seed=2)["mean"][0] != alone["mean"]
    with ThreadPoolExecutor(2) as pool:
        source = {"seed": 1, "runs": 500, "sweep": [CUBE]}
        assert engine.study(source, out / "c", executor=pool)["mean"][0] == alone["mean"]


def test_duplicates_and_other_eps_share_their_runs(out):
    table = run(out, CUBE | {"n": [8, 8], "eps": [0.25, 0.1]}, CUBE)
    assert table["eps"].tolist() == [0.25, 0.1, 0.25]
    assert table["upper"][0] == table["upper"][2] < table["upper"][1]
    assert len(list((out / "cases").iterdir())) == 1


def test_resuming_simulates_nothing_and_reuses_a_fresh_seed(out, monkeypatch):
    first = run(out, CUBE, CUBE | {"task": "time"}, seed=None)
    assert run(out / "other", CUBE, seed=None)["seed"][0] != first["seed"][0]
    forbid(monkeypatch, "engine.simulation.run")
    forbid(monkeypatch, "engine.studies.outcomes.mixing_time")
    pd.testing.assert_frame_equal(run(out, CUBE, CUBE | {"task": "time"}, seed=None), first)


def test_an_interrupted_study_keeps_its_finished_rows(out, monkeypatch):
    find, sweep = outcomes.find, CUBE | {"n": [8, 16]}

    def interrupt(case, *args, **kwargs):
        if case.size == 16:
            raise KeyboardInterrupt
        return find(case, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(outcomes, "find", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(out, sweep)
    assert pd.read_csv(out / "results.csv")["n"].tolist() == [8]
    pd.testing.assert_frame_equal(run(out, sweep), run(out / "unbroken", sweep))


def test_changing_the_runs_gives_the_numbers_of_a_new_study(out, monkeypatch):
    expected = run(out / "new", CUBE | {"runs": [200, 900]})["mean"].tolist()
    run(out, CUBE)
    assert run(out, CUBE, runs=200)["mean"][0] == expected[0]
    extend, begun = engine.simulation.extend, []
    monkeypatch.setattr(
        "engine.simulation.extend",
        lambda old, *args: begun.append(old.n_runs) or extend(old, *args),
    )
    assert run(out, CUBE, runs=900)["mean"][0] == expected[1]
    assert begun == [500]


def test_files_are_found_beside_the_study_and_an_edit_is_a_new_case(out):
    (home := out.parent / "home").mkdir()
    (home / "s.toml").write_text(
        '[[sweep]]\nchain = "matrix"\nfile = "P.csv"\ntask = "time"\neps = 0.01\n'
    )
    rows = []
    for matrix in LAZY, "0.5,0.5\n0.5,0.5\n":
        (home / "P.csv").write_text(matrix)
        rows.append(engine.study(home / "s.toml", out).iloc[0])
    assert [row["upper"] for row in rows] == [9, 1]
    assert rows[0]["saved"] != rows[1]["saved"]


def test_scopes_are_not_overstated(out):
    cube = CUBE | {"n": 3, "x0": [0, 1, 0]}
    table = run(out, cube, cube | {"y0": [1, 0, 1]}, cube | {"lag": 20})
    assert table["scope"].tolist() == ["start", "pair", "start"]
    assert table["certified"].tolist() == [True, True, False]
    assert table["lower"].isna().tolist() == [False, True, False]
    assert "stationarity" not in table["subject"][1]


@pytest.mark.parametrize(
    ("sweep", "starts"),
    [
        ({"n": 3, "x0": [0, 1, 0]}, [[0, 1, 0]]),
        ({"n": 2, "x0": [[0, 1], "1,1", "random"]}, [[0, 1], [1, 1], engine.RANDOM]),
        ({"n": 2, "x0": np.array([0, 1])}, [[0, 1]]),
        ({"chain": "matchings", "graph": "path:4", "x0": [[0, 1], [2, 3]]}, [[[0, 1], [2, 3]]]),
        ({"chain": "matchings", "graph": "path:4", "x0": [[], [[0, 1]]]}, [[], [[0, 1]]]),
    ],
)
def test_a_vector_is_one_start(sweep, starts):
    assert [case.x0 for case in cases(**{"chain": "hypercube"} | sweep)] == starts


def test_cases_without_an_answer_are_rows(out):
    (out.parent / "P.csv").write_text("0,1\n1,0\n")
    table = run(
        out,
        {"chain": "matrix", "file": "P.csv", "task": ["bound", "time"]},
        {"chain": "colorings", "graph": "path:3", "q": 5, "dynamics": "flip"},
        CUBE | {"max_steps": [2, 12, 1000]},
    )
    expected = ["no meeting", "no meeting", "no scope", "no meeting", "not established", "ok"]
    assert table["status"].tolist() == expected
    assert table["upper"][:-1].isna().all()
    assert not table["certified"][:-1].any()
    assert table["note"].notna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wlak": "lazy"}, "unknown key 'wlak'.*'walk'"),
        ({"chain": "cube"}, "chain='cube'"),
        ({"chain": None}, "'chain' is missing"),
        ({"n": None}, "'n' is missing"),
        ({"n": [8, "9"]}, "n='9'"),
        ({"n": True}, "n=True"),
        ({"n": []}, r"n=\[\]"),
        ({"n": 0}, "n=0"),
        ({"eps": 1}, "eps=1"),
        ({"task": "count"}, "task='count'"),
        ({"x0": [0, 1]}, "x0 has shape"),
        ({"x0": "zero"}, "x0: 'zero'"),
        ({"y0": "random"}, "y0 is given without x0"),
        ({"x0": "random", "y0": "random", "lag": 3}, "lag is given with y0"),
        ({"x0": "random", "lag": "long"}, "lag='long'"),
        ({"x0": "random", "coupling": "swap"}, "coupling='swap'"),
        ({"task": "time", "runs": 5}, "runs would be ignored"),
        ({"chain": "ising", "n": None, "graph": "no.col", "beta": 1}, "graph=no.col"),
    ],
)
def test_a_bad_sweep_stops_the_study_before_it_writes(out, change, message):
    with pytest.raises(ValueError, match=f"^sweep 2: .*{message}"):
        run(out, CUBE, CUBE | change)
    assert not out.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed = 1\n" + TOML, "unknown key 'sed'"),
        ("seed = ", "s.toml: "),
        ("seed = 1", r"\[\[sweep\]\]"),
        ('[sweep]\nchain = "hypercube"', r"\[\[sweep\]\]"),
        (TOML.replace("seed = 1", "seed = -1"), "seed=-1"),
    ],
)
def test_a_bad_file_is_refused(out, text, message):
    (out.parent / "s.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        engine.study("s.toml", out)


@pytest.mark.parametrize("name", ["results.csv", "study.json", "plots/sweep-1-curves.png", "cases"])
def test_other_files_are_not_replaced(out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(ValueError, match="another folder"):
        run(out, CUBE)
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), (json.dumps({"format": 2}), "newer format")]
)
def test_an_unreadable_case_fails_alone_and_is_kept(out, content, message):
    sweep = CUBE | {"n": [8, 9], "task": "time"}
    (path := out / run(out, sweep)["saved"][0]).write_text(content)
    table = run(out, sweep)
    assert table["status"].tolist() == ["failed", "ok"]
    assert message in table["note"][0]
    assert path.read_text() == content


def test_names_stay_text_and_only_stale_plots_are_removed(out, monkeypatch):
    names = ["=1+1.csv", "$^^$.csv"]
    for name, matrix in zip(names, [LAZY, "0.5,0.5,0\n0,0.5,0.5\n0.5,0,0.5\n"], strict=True):
        (out.parent / name).write_text(matrix)
    monkeypatch.setattr(figures, "render", render)
    table = run(out, {"chain": "matrix", "file": names, "task": "time"})
    assert table["file"].tolist() == names
    with (out / "results.csv").open() as file:
        assert [row["file"] for row in csv.DictReader(file)] == ["'=1+1.csv", "$^^$.csv"]
    assert all((out / name).read_bytes().startswith(b"\x89PNG") for name in figures.names(1))
    (mine := out / "plots" / "mine.png").write_text("mine")
    monkeypatch.setattr(figures, "render", lambda results: ())
    run(out, CUBE)
    assert list((out / "plots").iterdir()) == [mine]


def drawn(draw, out, **sweep):
    """The title and legend of a plot, as one text."""
    (out / "cases").mkdir(parents=True, exist_ok=True)
    results = [
        (case, outcomes.find(case, 1, out / case.file(case.seed(1)), "cpu"))
        for case in cases(**CUBE | sweep)
    ]
    ax = Figure().subplots()
    assert draw(ax, results)
    return " | ".join([" ".join(ax.get_title().split()), *ax.get_legend_handles_labels()[1]])


def test_plots_say_what_they_show(out):
    bounds = drawn(figures.rescaled, out, n=[8, 16])
    assert all(
        words in bounds for words in ("upper bound", "chain's own", "cutoff is not the chain's")
    )
    assert "bound" not in drawn(figures.curves, out, task="time").lower()
    assert "not certified" in drawn(figures.curves, out, x0="random", lag=30)
    pair = drawn(figures.scaling, out, n=[8, 16], x0="random", y0="random")
    assert "between copies" in pair
    assert "mixing" not in pair


def test_exact_times_and_bounds_are_fitted_apart(out):
    labels = drawn(figures.scaling, out, n=[8, 16], task=["time", "bound"]).split(" | ")
    assert {"task=time: exact mixing time", "task=bound: upper bound"} <= set(labels)
    rows = [{"upper": 9, "method": how, "subject": "it"} for how in (outcomes.EXACT, "runs")]
    results = list(zip(cases(**CUBE | {"n": [8, 16]}), map(outcomes.Outcome, rows), strict=True))
    figures.scaling(ax := Figure().subplots(), results)
    assert ax.get_legend_handles_labels()[1] == ["exact mixing time", "upper bound"]


def test_fits_recover_their_laws():
    n = np.array([10.0, 100.0, 1000.0])
    assert next(figures._fits(n, 3 * n * np.log(n)))[0] == "3 n ln n"
    assert list(figures._fits(n, 5 * n**2))[1][0] == "5 n^2.00"


def test_command_line_reads_a_file_with_a_byte_order_mark(out, capsys):
    (out.parent / "s.toml").write_text(TOML, encoding="utf-8-sig")
    assert main(["study", "s.toml", "--out", str(out), "--workers", "1"]) == 0
    expected = run(out / "dict", CUBE | {"n": [8, 16]})
    assert (out / "results.csv").read_text() == (out / "dict" / "results.csv").read_text()
    assert str(expected["upper"][1]) in capsys.readouterr().out
    (out / expected["saved"][0]).write_text("damaged")
    assert main(["study", "s.toml", "--out", str(out)]) == 1
    assert "1 of 2 cases failed" in capsys.readouterr().err
