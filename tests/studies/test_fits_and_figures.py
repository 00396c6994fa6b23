"""A study's fits and figures, from rows that are made up."""

import math

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import FALSE_ALARM

from engine.studies import curves, fits, outcomes, points, reading, scaling

SIZES = [8, 16, 32, 64, 128]


def made_up(row_of, curve="upper", **sweep):
    """The points of a sweep whose rows are `row_of(case)`."""
    results = {}
    for case in reading.read({"sweep": [{"chain": "hypercube", "n": SIZES} | sweep]})[1]:
        row = {"unit": "steps", "subject": "the distance", "upper_status": "certified"}
        row |= {"lower_status": "certified"} | row_of(case)
        shown = {"t": [0, case.size, 2 * case.size], curve: [1, 0.5, 0.1]}
        results[case] = outcomes.Outcome(row, shown, estimated=case.lag is not None)
    return points.points_of(results)


def table(row_of, **sweep):
    header, *rows = fits.table(made_up(row_of, **sweep))
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_fits_recover_their_laws():
    def laws(case):
        n = case.size
        return {"lower": 5 * n**0.5, "estimate": 3 * n * math.log(n), "upper": 2 * n**2}

    lower, estimate, upper = table(laws)
    assert [lower["exponent"], lower["constant"]] == pytest.approx([0.5, 5])
    assert [upper["exponent_low"], upper["exponent_high"]] == pytest.approx([2, 2])
    assert [estimate["exponent_with_log"], estimate["n_ln_n_constant"]] == pytest.approx([1, 3])
    assert 1 < estimate["exponent_low"] < estimate["exponent"] < estimate["exponent_high"]
    assert (upper["cases"], upper["sizes"], upper["left_out"]) == (
        "1 2 3 4 5",
        "8 16 32 64 128",
        "",
    )


@pytest.mark.parametrize("error", [None, 0.1])
def test_an_interval_covers_its_exponent(error):
    rng = np.random.default_rng(0)
    (sweep,) = made_up(lambda case: {}, confidence_level=0.8).values()
    misses = 0
    for _ in range(1000):
        for point in sweep:
            value = point.case.size**1.5 * math.exp(rng.normal(0, 0.1))
            point.outcome.row.update(upper=value, upper_standard_error=error and error * value)
        _, low, high = fits.fit(sweep, "upper").coefficients["exponent"]
        misses += not low <= 1.5 <= high
    assert 20 < misses <= stats.binom.isf(FALSE_ALARM, 1000, 0.2)


def patchy(case):
    """Exact when small, and with no upper limit, and then no limit at all, when large."""
    if case.size == 8:
        return {
            "lower": 9,
            "estimate": 9,
            "upper": 9,
            "lower_status": "exact",
            "upper_status": "exact",
        }
    limits = {16: (20, 256), 32: (50, 1024), 64: (700, None), 128: (None, None)}[case.size]
    return dict(zip(("lower", "upper"), limits, strict=True))


def test_a_fit_says_what_it_left_out():
    _, estimate, upper = table(patchy)
    assert (upper["cases"], upper["left_out"], upper["exponent_low"]) == ("2 3", "1 4 5", None)
    assert upper["exponent"] == pytest.approx(2)
    assert all(words in upper["note"] for words in ("no such figure", "exact", "three sizes"))
    assert (estimate["exponent"], estimate["cases"]) == (None, "1")


def test_a_fit_is_never_called_certified_nor_an_exact_time_an_estimate():
    def exact(case):
        statuses = {"lower_status": "exact", "upper_status": "exact"}
        return dict.fromkeys(outcomes.QUANTITIES, case.size) | statuses

    def exact_when_small(case):
        return exact(case) if case.size == 8 else dict.fromkeys(outcomes.QUANTITIES, case.size)

    assert [row["status"] for row in table(exact)] == ["fitted to exact values"] * 3
    header, *rows = points.averages(made_up(exact), [])
    assert {row[header.index("estimate_status")] for row in rows} == {"exact"}
    lower, estimate, upper = table(exact_when_small)
    assert lower["status"] == upper["status"] == "fitted to bounds"
    assert estimate["status"] == "fitted to estimates and exact values"
    assert estimate["left_out"] == ""
    assert table(patchy)[1]["status"] == "not established"


COLORINGS = {
    "chain": "colorings",
    "n": None,
    "graph": ["torus:4x4", "torus:6x6", "regular:4x16", "regular:4x36"],
    "q": [6, 7, 8],
    "ensemble": 2,
}


def test_families_are_fitted_apart_and_a_member_with_no_limit_leaves_its_mean_none():
    def rows(case):
        is_stuck = case.written.get("member") == 2 and case.size == 36
        return {"lower": case.size, "upper": None if is_stuck else case.size**2}

    found = {(row["group"], row["quantity"]): row for row in table(rows, **COLORINGS)}
    assert len(found) == 18
    assert found["2-D torus, q = 6", "upper"]["exponent"] == pytest.approx(2)
    assert found["random 4-regular, q = 8", "upper"]["sizes"] == "16"
    assert len(found["random 4-regular, q = 8", "lower"]["cases"].split()) == 4


def drawn(draw, row_of, **sweep):
    figure = Figure(layout="constrained")
    caption = draw(figure, made_up(row_of, **sweep)[1])
    return figure, [text.get_text() for text in figure.legends[0].get_texts()], caption


def test_a_panel_for_each_second_parameter_with_ordered_colors_and_time_in_sweeps():
    figure, legend, _ = drawn(curves.curves, lambda case: {}, **COLORINGS)
    titles = [ax.get_title() for ax in figure.axes[:2]]
    assert titles == ["(a) 2-D torus, q = 6", "(b) 2-D torus, q = 7"]
    assert (len(figure.axes), legend) == (6, ["upper bound", "n = 16", "n = 36"])
    small, large, _ = figure.axes[0].lines
    assert sum(small.get_color()) < sum(large.get_color())
    assert (small.get_xdata().tolist(), figure.axes[-1].get_xlabel()) == ([0, 1, 2], "sweeps")


def test_figures_say_what_they_show():
    _, legend, caption = drawn(curves.rescaled, patchy, x0=0, lag=30)
    assert "L-lag estimate, not certified" in legend
    assert "not a cutoff of the chain" in caption
    assert "bound" not in str(drawn(curves.curves, patchy, curve="exact")[1])
    figure, _, _ = drawn(scaling.scaling, patchy, x0=0, y0=1)
    assert "mixing" not in figure.axes[0].get_ylabel()


def test_cases_with_no_upper_limit_are_drawn_with_the_rest():
    figure, legend, caption = drawn(
        scaling.scaling, lambda case: patchy(case) | {"lower_standard_error": 2}
    )
    (ax,) = figure.axes
    assert figure.get_figwidth() == 3.4
    assert {"exact", "upper bound", "no upper bound, or one start only", "no bound found"} <= set(
        legend
    )
    marks = {(n, round(y * n * math.log(n))) for line in ax.lines for n, y in line.get_xydata()}
    assert {(64, 700), (64, 702)} <= marks  # the mark, and the cap of its error bar
    assert set(SIZES) <= {n for n, _ in marks}
    assert "No upper bound in 2 of 5 cases" in caption


def test_times_that_grow_as_n_ln_n_are_level_with_their_line():
    figure, legend, _ = drawn(
        scaling.scaling, lambda case: {"upper": 3 * case.size * math.log(case.size)}, **COLORINGS
    )
    ax = figure.axes[0]
    assert np.concatenate([line.get_ydata() for line in ax.lines]) == pytest.approx(3)
    assert "c n ln n, fitted" in legend
    assert "ln n" in ax.texts[0].get_text()
    assert figure.get_suptitle() == "Proper colorings"


def test_the_law_whose_exponent_is_printed_is_drawn_through_its_points():
    figure, _, _ = drawn(
        scaling.scaling, lambda case: {"upper": case.size**1.5 * math.log(case.size)}, **COLORINGS
    )
    ax = figure.axes[0]
    fitted = ax.lines[-2]
    assert "a = 1.50" in ax.texts[0].get_text()
    assert fitted.get_ydata() == pytest.approx(np.sqrt(fitted.get_xdata()))


def test_a_case_keeps_its_color_where_another_has_no_curve():
    def row(case):
        return {"upper": None if case.chain.fugacity == 8 else 5}

    sweep = {"chain": "hardcore", "n": None, "graph": "torus:4x4", "fugacity": [1, 2, 8]}
    plain, _, _ = drawn(curves.curves, row, **sweep)
    rescaled, legend, _ = drawn(curves.rescaled, row, **sweep)
    assert legend == ["upper bound", "fugacity = 1.0", "fugacity = 2.0"]
    assert (plain.axes[0].lines[1].get_color() == rescaled.axes[0].lines[1].get_color()).all()
    assert plain.get_suptitle() == "Hard-core model on 2-D torus graphs (n = 16)"


def test_states_are_not_compared_with_n_ln_n():
    sweep = {"chain": "walk", "n": None, "graph": ["cycle:5", "cycle:9"]}
    _, legend, _ = drawn(scaling.scaling, lambda case: {"upper": case.size**2}, **sweep)
    assert legend == ["upper bound", "power law, fitted"]


def test_close_sizes_share_a_tick():
    figure, _, _ = drawn(scaling.scaling, lambda case: {"upper": 5}, n=[100, 101, 1000])
    assert figure.axes[0].get_xticks().tolist() == [100, 1000]
    assert figure.axes[0].get_xlabel() == "number of sites, n"


def test_a_size_that_is_a_parameter_names_its_axis_once(tmp_path):
    (tmp_path / "own.py").write_text("import engine\nchain = lambda n: engine.Hypercube(n)\n")
    sweep = {"chain": "custom", "n": None, "script": str(tmp_path / "own.py")}
    figure, legend, _ = drawn(
        scaling.scaling, lambda case: {"upper": case.size}, params={"n": [4, 8]}, **sweep
    )
    assert figure.axes[0].get_xlabel() == "n"
    assert {"power law, fitted", "c n ln n, fitted"} <= set(legend)


def test_curves_name_their_files_and_explain_their_lower_bounds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a$^$.txt", "b.txt"]
    for name in names:
        (tmp_path / name).write_text("0 1\n1 2\n")
    sweep = {"chain": "hardcore", "fugacity": 1, "n": None, "graph": names, "curve": "lower"}
    row = {"lower_method": "against older runs"}
    figure, legend, caption = drawn(curves.curves, lambda case: row, **sweep)
    figure.draw_without_rendering()
    assert legend == ["lower bound", *names]
    assert "txt" not in figure.get_suptitle()
    assert all(words in caption for words in ("99% confidence", "starts at 1/2", "ends at"))


def test_each_script_has_fits_of_its_own(tmp_path):
    for name in "fast", "slow":
        (tmp_path / f"{name}.py").write_text(
            "import engine\nchain = lambda n: engine.Hypercube(n)\n"
        )
    scripts = [str(tmp_path / "fast.py"), str(tmp_path / "slow.py")]
    sweep = {"chain": "custom", "n": None, "script": scripts, "params": {"n": [4, 8, 16]}}

    def laws(case):
        return {"upper": case.size ** (2 if "slow" in case.written["script"] else 1)}

    found = [row["exponent"] for row in table(laws, **sweep) if row["quantity"] == "upper"]
    assert found == pytest.approx([1, 2])


def test_a_fit_of_several_models_says_so():
    graphs = ["gnm:20x20:1", "gnm:40x40:1", "gnm:20x100:1"]
    sweep = {"chain": "matchings", "n": None, "graph": ["cycle:6", "cycle:8"]}
    assert "several models" not in table(lambda case: {"upper": 5}, **sweep)[-1]["note"]
    sweep = {"chain": "hardcore", "fugacity": 1, "n": None, "graph": graphs}
    assert "several models" in table(lambda case: {"upper": 5}, **sweep)[-1]["note"]


def test_members_that_tie_keep_their_own_errors():
    sweeps = made_up(lambda case: {"upper": 10, "upper_standard_error": 3}, **COLORINGS)
    (ensemble, *_) = (point for point in sweeps[1] if len(point.rows) == 2)
    assert ensemble.value("upper").error == pytest.approx(3 / math.sqrt(2))


def test_a_limit_from_one_start_is_not_drawn_or_fitted_as_an_upper_limit():
    def one_start(case):
        found = zip(outcomes.SLOWEST_COLUMNS, (9 * case.size, 1.0, "certified"), strict=True)
        return {"lower": case.size, **dict(found)}

    (sweep,) = made_up(one_start, curve=outcomes.FROM_SLOWEST).values()
    for draw in scaling.scaling, curves.curves:
        figure = Figure()
        assert "not the mixing time" in draw(figure, sweep)
        names = [text.get_text() for text in figure.legends[0].get_texts()]
        assert {name.endswith("one start only") for name in names if name[:5] == "upper"} == {True}
    assert not fits.fit(sweep, "upper").coefficients
