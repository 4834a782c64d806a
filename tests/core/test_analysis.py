"""The analysis of made-up outcomes, against values worked out on paper."""

import csv
import io
import math
from xml.etree import ElementTree

import pandas as pd
import pytest

from dgs_core.analysis import courses, standings
from dgs_core.analysis.formats import to_csv, to_latex, to_markdown
from dgs_core.analysis.optima import known_optima
from dgs_core.analysis.outcomes import TRAIN, Forecast, Grid, Outcome, Sample
from dgs_core.analysis.report import findings_of, write_analysis
from dgs_core.config import Settings


def grid(*outcomes, generator="built-in", methods=None):
    return Grid(
        name="s",
        generator=generator,
        budget=4,
        tasks=tuple(dict.fromkeys(o.task for o in outcomes)),
        methods=methods or tuple(dict.fromkeys(o.method for o in outcomes)),
        cells=len(outcomes),
        outcomes=outcomes,
    )


def seeds(method, train=None, **sets):
    sets = sets | ({TRAIN: train} if train else {})
    rows = zip(*sets.values(), strict=True)
    return [Outcome("t", method, n, dict(zip(sets, r, strict=True))) for n, r in enumerate(rows)]


def searched(seed, steps, task="t", method="a", **more):
    """A step is an operator, a score, and the calls and cost so far."""
    best, samples = None, []
    for operator, score, calls, cost in steps:
        best = max((s for s in (best, score) if s is not None), default=None)
        samples.append(Sample(operator, score, best, calls, cost))
    return Outcome(task, method, seed, {TRAIN: best}, samples=samples, **more)


def ranks(*outcomes, **more):
    return standings.ranks(grid(*outcomes, **more))["t"].tolist()


def test_seed_means_are_ranked_in_each_test_set_with_ties_averaged():
    # Means on x: 5, 4, 4, so ranks 1, 2.5, 2.5. On y: 1, 2, 3, so ranks 3, 2, 1.
    a = seeds("a", train=[9, 9], x=[0, 10], y=[1, 1])
    b = seeds("b", train=[0, 0], x=[4, 4], y=[2, 2])
    c = seeds("c", train=[0, 0], x=[3, 5], y=[3, 3])
    assert ranks(*a, *b, *c) == [2, 2.25, 1.75]


def test_means_that_differ_by_rounding_error_tie():
    assert ranks(*seeds("a", x=[0.1, 0.2]), *seeds("b", x=[0.15, 0.15])) == [1.5, 1.5]


def test_a_failed_winner_ranks_behind_any_score():
    lost = [Outcome("t", "d", seed, {}) for seed in (0, 1)]
    a, b, c = seeds("a", x=[99, None]), seeds("b", x=[-5, -5]), seeds("c", x=[None, 7])
    assert ranks(*a, *b, *c, *lost) == [2, 1, 3, 4]


def test_a_partial_study_is_ranked_on_the_seeds_that_all_methods_finished():
    a, b = seeds("a", x=[1, 100]), seeds("b", x=[2])
    assert ranks(*a, *b) == [2, 1]
    assert all(map(math.isnan, ranks(*a, *b, methods=("a", "b", "not begun"))))


def test_a_task_without_test_sets_is_ranked_on_its_training_set():
    assert ranks(*seeds("a", train=[1]), *seeds("b", train=[2])) == [2, 1]


def test_scores_give_validity_and_the_gap_only_where_an_optimum_is_known():
    runs = [
        Outcome("t", "a", seed, {TRAIN: -1.0, "x": score}, {TRAIN: -2.0, "x": -20.0}, {"x": -10.0})
        for seed, score in enumerate([-11.0, None, -13.0])
    ]
    train, test = standings.scores(grid(*runs)).to_dict("records")
    assert math.isnan(train["gap_percent"])
    expected = {"seeds": 3, "valid": 2, "mean": -12, "sd": 2**0.5, "worst": -13, "best": -11}
    assert expected | {"seed_heuristic": -20, "gap_percent": 20} == pytest.approx(
        {key: test[key] for key in (*expected, "seed_heuristic", "gap_percent")}
    )


def test_an_optimum_is_known_only_for_the_instances_that_it_was_found_on():
    full = {TRAIN: -7.004369799, "tsp50": -6.959266414}
    assert known_optima(Settings("tsp", "dgs"), full) == {"tsp50": -5.675}
    assert known_optima(Settings("tsp", "dgs"), full | {"tsp50": -6.9593}) == {}
    assert known_optima(Settings("/mine/tsp.py", "dgs"), full) == {}
    assert known_optima(Settings("asp", "dgs"), {})[TRAIN] == math.comb(15, 10)
    assert TRAIN not in known_optima(Settings("asp", "dgs", options={"w": 9}), {})


def difference(own, reference):
    runs = *seeds("ref", x=reference), *seeds("a", x=own)
    return standings.differences(grid(*runs)).set_index("set").loc["test x"]


def test_differences_are_paired_by_seed():
    spread = [0, 100, 200, 300, 400, 500]
    row = difference([s + gain for s, gain in zip(spread, [1, 2, 3] * 2, strict=True)], spread)
    assert (row.pairs, row["difference"], row.verdict) == (6, 2, "higher")
    assert 1 <= row.low < 2 < row.high <= 3
    assert difference([1, -1] * 3, [0] * 6).verdict == "no clear difference"


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_few_seeds_give_no_verdict_and_two_give_no_interval(count):
    row = difference(range(1, count + 1), [0] * count)
    assert row.verdict == "no clear difference (too few seeds)"
    assert math.isnan(row.low) == math.isnan(row.high) == (count < 3)


def test_a_verdict_owns_up_to_the_failures_that_it_leaves_out():
    assert difference([None, *range(1, 7)], [0] * 7).verdict == "higher where both passed"
    assert difference([None, 1], [0, None]).verdict == "no seed on which both passed"


ONE = [("i1", None, 1, 1.0), ("i1", 2.0, 2, 2.0), ("m1", 1.0, 4, 3.0), ("m1", 6.0, 5, 4.0)]
TWO = [("i1", 4.0, 1, 0.5), ("e1", 3.0, 2, 1.0), ("e1", 8.0, 3, 2.5), ("m1", None, 4, 3.0)]


def test_a_curve_holds_what_each_run_had_found_for_no_more_than_that():
    table = courses.curves(grid(searched(0, ONE), searched(1, TWO), generator="model"))
    found = {
        by: t[["at", "mean", "min", "max"]].to_numpy().tolist() for by, t in table.groupby("by")
    }
    assert found == {
        "samples": [[2, 3, 2, 4], [3, 5, 2, 8], [4, 7, 6, 8]],
        "calls": [[2, 3, 2, 4], [3, 5, 2, 8], [4, 5, 2, 8], [5, 7, 6, 8]],
        "cost": [[2, 3, 2, 4], [2.5, 5, 2, 8], [3, 5, 2, 8], [4, 7, 6, 8]],
    }


@pytest.mark.parametrize(
    ("generator", "cost", "expected"),
    [
        ("built-in", 1, ["samples"]),
        ("m", math.nan, ["samples", "calls"]),
        ("m", 0, ["samples", "calls"]),
    ],
)
def test_curves_that_would_mean_nothing_are_left_out(generator, cost, expected):
    table = courses.curves(grid(searched(0, [("i1", 1.0, 1, cost)]), generator=generator))
    assert table["by"].tolist() == expected


def test_operators_are_counted_in_all_and_in_a_trailing_window():
    samples = courses.sequences(grid(searched(0, ONE), searched(1, TWO)))
    assert courses.operators(samples).iloc[:, 2:].to_numpy().tolist() == [
        ["i1", 3, 3 / 8, 2, 0],
        ["m1", 3, 3 / 8, 2, 1],
        ["e1", 2, 2 / 8, 2, 1],
    ]
    shares = courses.usage(samples, window=2).groupby("operator")["share"].agg(list)
    assert shares.to_dict() == {
        "i1": [1, 0.75, 0.25, 0],
        "e1": [0, 0.25, 0.5, 0.25],
        "m1": [0, 0, 0.25, 0.75],
    }


FORECASTS = [
    Forecast(1, 2.0, 3.0, 1.0, False),
    Forecast(2, 4.0, 2.0, 2.0, False),
    Forecast(3, 3.0, 1.0, 6.0, False),
    Forecast(4, 50.0, 50.0, 50.0, True),
    Forecast(5, 50.0, 50.0, None, False),
]


def test_calibration_leaves_out_repeats_and_invalid_children():
    children = courses.forecasts(grid(searched(0, ONE, forecasts=FORECASTS)))
    # Errors 1, 2, -3; the parents' 2, 0, -5. Ranks 1, 3, 2 against 1, 2, 3 correlate at 0.5.
    found = courses.calibration(children).iloc[0, 2:].tolist()
    assert found == pytest.approx([3, 1, 1, 0, 2, 7 / 3, 0.5, -1])


def test_names_stay_text_in_every_format():
    table = pd.DataFrame({"@a": ["=1+1", "[x|y]\n<b>_$5%\\"], "n": [-1.5, math.nan]})
    assert list(csv.reader(io.StringIO(to_csv(table))))[:2] == [["'@a", "n"], ["'=1+1", "-1.5"]]
    markdown, latex = to_markdown(table, "*a*"), to_latex(table, "50% & more")
    assert r"| \[x\|y\] \<b\>\_\$5%\\ | - |" in markdown
    assert markdown.endswith("\\*a\\*\n")
    assert r"{[}x\textbar{}y{]} \textless{}b\textgreater{}\_\$5\%\textbackslash{} & - \\" in latex
    assert r"\caption{50\% \& more}" in latex


@pytest.mark.filterwarnings("error")
def test_every_file_says_that_no_llm_was_involved_whatever_the_names(tmp_path):
    task = "$\\nomacro{$ 旅\x07 --"
    runs = [
        searched(0, ONE, task, "_a", forecasts=FORECASTS),
        searched(0, TWO, task, "reevo", inert="reflections"),
        searched(0, [("i1", None, 0, 0.0)], "method", "_a"),
    ]
    (tmp_path / "curves-cost.png").touch()
    (tmp_path / "notes.txt").touch()
    analysis = write_analysis(findings_of(grid(*runs)), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*analysis.files, "notes.txt"}
    for name in (name for name in analysis.files if not name.endswith(".png")):
        text = (tmp_path / name).read_text()
        if name.endswith(".svg"):
            # Matplotlib draws a text as outlines, and quotes it in a comment.
            builder = ElementTree.TreeBuilder(insert_comments=True)
            tree = ElementTree.fromstring(text, ElementTree.XMLParser(target=builder))
            text = " ".join(c.text.strip() for c in tree.iter(ElementTree.Comment))
        assert "no LLM" in text, name
        assert "inert" in text, name


@pytest.mark.filterwarnings("error")
def test_a_study_without_one_valid_program_is_analysed_too(tmp_path):
    findings = findings_of(grid(searched(0, [("i1", None, 1, 1.0)]), generator="m"))
    analysis = write_analysis(findings, tmp_path)
    assert analysis.tables["scores"]["valid"].tolist() == [0]
    assert "Programs by m." in (tmp_path / "scores.md").read_text()
