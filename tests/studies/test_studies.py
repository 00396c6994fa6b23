import csv
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import assert_near

import engine
from engine import tasks
from engine.cli import main
from engine.runtime.scheduling import Task
from engine.runtime.seeds import PILOT_KEY
from engine.studies import cluster, figures, outcomes, reading
from engine.support.result import Status

CUBE = {"chain": "hypercube", "n": 8}
LAZY = "0.9,0.1\n0.3,0.7\n"
TOML = 'seed = 1\nruns = 500\n[[sweep]]\nchain = "hypercube"\nn = [8, 16]\n'
RELEASED = Path(__file__).parents[1] / "saved" / "v1-study"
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


def replace_task(monkeypatch, task, run):
    monkeypatch.setitem(tasks.TASKS, task, replace(tasks.TASKS[task], run=run))


def forbid_task(monkeypatch, task):
    replace_task(monkeypatch, task, lambda *args, **options: pytest.fail(f"{task} was run"))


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
    forbid(monkeypatch, "engine.meeting.simulation.run")
    forbid_task(monkeypatch, "time")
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
    extend, begun = engine.meeting.simulation.extend, []
    monkeypatch.setattr(
        "engine.meeting.simulation.extend",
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
    assert table["upper_status"].tolist() == ["certified", "certified", "estimate"]
    assert table["lower_status"].tolist() == ["exact", "not established", "exact"]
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


def test_a_study_answers_wherever_the_library_does(out):
    square = {"chain": "colorings", "graph": "cycle:4", "q": 3, "task": "time"}
    table = run(out, square, square | {"x0": [0, 1, 0, 1]})
    chain = cases(**square)[0].chain
    assert table["upper"].tolist() == [33, engine.mixing_time(chain, x0=[0, 1, 0, 1]).upper]
    assert {*table["lower_status"], *table["upper_status"]} == {"exact"}


def test_a_lower_limit_alone_is_not_certified(out, monkeypatch):
    found = replace(
        engine.mixing_time(engine.Hypercube(8)),
        upper=None,
        upper_status=Status.NOT_ESTABLISHED,
        upper_method="the cause",
    )
    replace_task(monkeypatch, "time", lambda *args, **options: found)
    row = run(out, CUBE | {"task": "time"}).iloc[0]
    assert (row["lower"], row["certified"], row["note"]) == (12, False, "the cause")


def test_a_folder_of_the_last_release_opens_whole(out, monkeypatch):
    shutil.copytree(RELEASED, out)
    before = {file: file.read_bytes() for file in (out / "cases").iterdir()}
    simulate, lags = engine.meeting.simulation.run, []
    monkeypatch.setattr(
        "engine.meeting.simulation.run",
        lambda job, *args, **options: lags.append(job.lag) or simulate(job, *args, **options),
    )
    forbid_task(monkeypatch, "time")
    engine.study(out / "study.toml", out)
    assert all(file.read_bytes() == content for file, content in before.items())
    old, new = (pd.read_csv(folder / "results.csv") for folder in (RELEASED, out))
    kept = old["lag"] != "auto"
    columns = old.columns.drop("note")
    pd.testing.assert_frame_equal(new.loc[kept, columns], old.loc[kept, columns])
    sure = ["certified", "exact", "estimate", "certified", "estimate", "exact"]
    assert new["upper_status"].tolist() == sure
    assert new["lower_status"].tolist() == ["exact"] * 3 + ["certified"] + ["exact"] * 2
    # Only the case whose lag had shrunk is run again, and its old runs still open.
    assert engine.load(out / old["saved"][~kept].item()).claim.lag == 108
    assert lags == [engine.load(out / new["saved"][~kept].item()).claim.lag]


@pytest.mark.parametrize(
    ("eps", "upper", "method", "status"),
    [
        (0.25, 29, "coupon collecting", "proven"),
        (0.25, 29, "1,000 runs of the bounding chain", "certified"),
        (0.25, None, "too few runs met within max_steps", "not established"),
        (0.25, 13_862_942_464, "exact computation", None),
        (1 - 1e-14, 0, "exact computation", None),
    ],
)
def test_an_old_row_gets_its_status_unless_rounding_may_have_spoilt_it(eps, upper, method, status):
    old = {"lower": None, "upper": upper, "method": method, "lower_method": "", "note": None}
    row = outcomes.upgraded(cases(**CUBE, eps=eps, task="time")[0], old)
    assert (row and row["upper_status"]) == status


def test_the_simulated_estimates_of_0_2_0_are_marked_until_computed_again(out, capsys):
    shutil.copytree(RELEASED.with_name("0.2.0") / "study", out)
    top, *sweeps = (out / "study.toml").read_text().split("[[sweep]]")
    (out / "study.toml").write_text("[[sweep]]".join([top, *sweeps[1:5]]))
    assert main(["study", str(out / "study.toml"), "--out", str(out)]) == 0
    assert "In 3 of the rows, the estimate was saved by release 0.2.0" in capsys.readouterr().out
    table = pd.read_csv(out / "results.csv")
    marked = table[table["estimate_method"] == outcomes.OLD_ESTIMATE]
    assert marked["task"].tolist() == ["time", "relaxation", "time"]
    assert marked["estimate"].iloc[-1] == 0  # from a random start, where it is far too low
    (out / marked["saved"].iloc[-1]).unlink()
    for _ in "computed", "read back":
        again = engine.study(out / "study.toml", out)
        assert again["estimate_method"].tolist().count(outcomes.OLD_ESTIMATE) == 2


def test_a_doubtful_old_answer_is_computed_again(out):
    sweep = CUBE | {"task": "time"}
    path = out / run(out, sweep)["saved"][0]
    saved = json.loads(path.read_text())
    for key in "estimate", "lower_status", "upper_status", *outcomes.ERRORS:  # as 0.1.0 wrote it
        del saved["row"][key]
    saved["row"]["upper"] = 10**10
    path.write_text(json.dumps(saved))
    assert run(out, sweep)["upper"][0] == json.loads(path.read_text())["row"]["upper"] == 12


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
    assert set(table["upper_status"][:-1]) == {"not established"}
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
        ({"task": "sample"}, "task='sample'"),
        ({"effort": 2}, "effort would be ignored"),
        ({"task": ["bound", "count"], "x0": 1}, "x0 would be ignored by task='count'"),
        ({"ensemble": 3}, "nothing is random"),
        ({"params": {"n": 1}}, "unknown key 'params'"),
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
    heads = {Path(name).suffix: (out / name).read_bytes()[:4] for name in figures.names(1)}
    assert heads == {".png": b"\x89PNG", ".pdf": b"%PDF", ".txt": b"curv"}
    (mine := out / "plots" / "mine.png").write_text("mine")
    monkeypatch.setattr(figures, "render", lambda results: ())
    run(out, CUBE)
    assert list((out / "plots").iterdir()) == [mine]


def test_relaxation_times_and_counts(out):
    ring = {"chain": "ising", "graph": "cycle:6", "beta": 0.3, "task": ["relaxation", "count"]}
    table = run(out, ring, {"chain": "matchings", "graph": "petersen", "task": "count"}, eps=0.1)
    chain = cases(**ring)[0].chain
    assert table["upper"][0] == pytest.approx(1 / engine.exact.spectral_gap(chain))
    assert table["estimate"][1] == pytest.approx(engine.count(chain).log_estimate)
    assert table["unit"].tolist() == ["site updates", "ln Z", "ln Z"]
    assert table["eps"].isna().all()
    assert_near(table["estimate"][2], np.log(332), table["estimate_standard_error"][2])


def test_a_script_takes_parameters_one_start_and_a_seed(out):
    (out.parent / "own.py").write_text(
        "import engine\n"
        "def chain(length, walk, seed):\n"
        "    return engine.Hypercube(length + seed - 1, walk)\n"
    )
    params = {"length": [4, 6], "walk": "lazy"}
    sweep = {"chain": "custom", "script": "own.py", "params": params, "size": "length"}
    table = run(out, sweep | {"x0": 1, "task": "time", "ensemble": 2})
    times = [engine.exact.mixing_time(engine.Hypercube(n)) for n in (4, 5, 6, 7)]
    assert table["upper"].tolist() == times
    assert table[["params.length", "member", "size"]].iloc[3].tolist() == [6, 2, 6]
    averages = pd.read_csv(out / "averages.csv")
    assert averages["upper"].tolist() == [np.mean(times[:2]), np.mean(times[2:])]
    assert averages["upper_standard_error"][0] == pytest.approx((times[1] - times[0]) / 2)
    assert pd.read_csv(out / "fits.csv")["cases"].tolist() == ["1 2 3 4"] * 3
    with pytest.raises(ValueError, match=r"function raised TypeError.*walk"):
        run(out, sweep | {"params": {"length": 4}})


def test_the_members_of_an_ensemble_differ_in_their_random_parts_alone():
    found = cases(chain="ising", graph=["regular:3x12", "cycle:5"], beta=1, ensemble=3)
    assert [case.written.get("member") for case in found] == [1, 2, 3, None]
    assert len({case.fingerprint for case in found}) == 4
    assert (
        found[1].fingerprint == cases(chain="ising", graph="regular:3x12:2", beta=1)[0].fingerprint
    )
    glasses = cases(chain="ising", graph="torus:4x4", beta=1, random_weights="signs", ensemble=2)
    assert [set(case.chain.weights) for case in glasses] == [{-1, 1}] * 2
    assert glasses[0].fingerprint != glasses[1].fingerprint


SIMULATED = {"chain": "ising", "graph": "cycle:40", "beta": 0.2, "effort": 0.05}
TASKS = {
    "time": SIMULATED | {"effort": 4},
    "relaxation": SIMULATED | {"effort": 4},
    "count": {"chain": "colorings", "graph": "cycle:30", "q": 5, "rel_error": 0.5},
    "bound": CUBE | {"runs": 10**6},
}


@pytest.mark.parametrize("task", TASKS)
def test_a_case_that_is_stopped_goes_on_where_it_was(out, monkeypatch, task):
    sweep = TASKS[task] | {"task": task}
    launch, made = Task.__call__, []

    def counted(task, first, end, stop):
        if sum(made) >= limit:
            raise KeyboardInterrupt
        made.append(0 if task.key == PILOT_KEY else end - first)  # these are not kept
        return launch(task, first, end, stop)

    def run_until(folder, n_runs=math.inf):
        nonlocal limit
        limit = n_runs
        made.clear()
        return engine.study({"seed": 1, "sweep": [sweep]}, folder, workers=1)

    limit = math.inf
    monkeypatch.setattr(Task, "__call__", counted)
    expected = run_until(out / "unbroken")
    whole = sum(made)
    with pytest.raises(KeyboardInterrupt):
        run_until(out, whole / 2)
    (path,) = out.glob("cases/*.journal")
    path.write_bytes(path.read_bytes() + b"a record that a kill has torn")
    pd.testing.assert_frame_equal(run_until(out), expected)
    assert sum(made) < 0.9 * whole
    assert not path.exists()


@pytest.mark.parametrize("seconds", [60, 0])
def test_workers_take_whole_cases_and_hand_back_long_ones(out, monkeypatch, seconds):
    source = {"seed": 1, "sweep": [CUBE | {"n": [8, 9, 10]}, SIMULATED | {"task": "time"}]}
    expected = engine.study(source, out / "alone")
    monkeypatch.setattr(cluster, "_SECONDS", seconds)
    with ThreadPoolExecutor(2) as pool:
        submit, sent = pool.submit, []
        monkeypatch.setattr(pool, "submit", lambda *args: sent.append(args[0]) or submit(*args))
        pd.testing.assert_frame_equal(engine.study(source, out, executor=pool), expected)
    assert sent.count(cluster._attempt) == 4
    assert (len(sent) > 4) == (seconds == 0)
    assert {file.name for file in (out / "cases").iterdir()} == {
        Path(name).name for name in expected["saved"]
    }


def test_standard_errors_are_the_scatter_over_seeds():
    """They are approximate, so the two need only agree within a factor of two."""
    chain = engine.Hypercube(24)
    results = [engine.mixing_time(chain, exact=False, effort=0.03, rng=i) for i in range(40)]
    bounds = [engine.meeting_times(chain, 500, rng=i).tv_bound() for i in range(40)]
    spins = engine.Ising(nx.petersen_graph(), 0.4)
    gaps = [engine.relaxation_time(spins, exact=False, effort=0.03, rng=i) for i in range(40)]
    for pairs in (
        [(result.lower, result.lower_standard_error) for result in gaps],
        [(result.estimate, result.estimate_standard_error) for result in gaps],
        [(result.upper, result.upper_standard_error) for result in gaps],
        [(result.estimate, result.estimate_standard_error) for result in results],
        [(result.lower, result.lower_standard_error) for result in results],
        [(bound.steps_to(0.25), bound.standard_error(0.25)) for bound in bounds],
    ):
        values, errors = np.transpose(pairs)
        assert 0.5 < values.std() / errors.mean() < 2


def test_command_line_reads_a_file_with_a_byte_order_mark(out, capsys):
    (out.parent / "s.toml").write_text(TOML, encoding="utf-8-sig")
    assert main(["study", "s.toml", "--out", str(out), "--workers", "1"]) == 0
    expected = run(out / "dict", CUBE | {"n": [8, 16]})
    assert (out / "results.csv").read_text() == (out / "dict" / "results.csv").read_text()
    assert str(expected["upper"][1]) in capsys.readouterr().out
    (out / expected["saved"][0]).write_text("damaged")
    assert main(["study", "s.toml", "--out", str(out)]) == 1
    assert "1 of 2 cases failed" in capsys.readouterr().err


def test_more_runs_than_a_result_of_format_1_holds_are_made_afresh(out):
    shutil.copytree(RELEASED, out)
    study = out / "study.toml"
    study.write_text(study.read_text().replace("runs = 200", "runs = 300"))
    table = engine.study(study, out)
    assert set(table["status"]) == {"ok"}
    assert 300 in set(table["runs"])
