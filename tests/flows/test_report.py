"""What the reports of real runs say, and where they are written."""

import base64
import re
import subprocess
import sys
from typing import get_args

import pytest
from msgspec.structs import replace

import dgs
from dgs_core.analysis import courses
from dgs_core.analysis.outcomes import Grid, outcome_of
from dgs_core.methods import PRESETS
from dgs_core.records import Evaluation, Failure, FailureKind
from dgs_core.report import lineage, reasons, tallies
from dgs_core.store.events import Committed
from dgs_core.store.journal import JournalReader, create_journal
from dgs_core.store.workspace import Workspace
from support.endpoint import ScriptedEndpoint, no_usage
from support.reports import texts_of, words_of
from support.runs import TASK, history, paid, quick, reply
from support.studies import cost_billed

GOOD = "weight / duration"
ALL_LATE = TASK.replace("uniform(5, 50, 14)", "uniform(0, 1, 14)")


def script(index, body):
    return {4: "No code here.", 7: reply(7, "1 / 0"), 8: reply(8, "1 / 0")}.get(index, reply(index))


@pytest.fixture(scope="module")
def guided(task_file, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("guided")
    with ScriptedEndpoint(script) as endpoint:
        run = dgs.run(task_file, budget=14, workspace=workspace, **paid(endpoint))
    return run, workspace, endpoint


def report_of_one(tmp_path, task, answer):
    """Of a run of one sample."""
    (path := tmp_path / "task.py").write_text(task)
    with ScriptedEndpoint(lambda *_: answer) as endpoint:
        try:
            dgs.run(path, budget=1, workspace=tmp_path, **paid(endpoint, method="iid"))
        except dgs.RunFailed as failed:
            assert failed.run.valid == 0
    return dgs.report("latest", workspace=tmp_path)


def downloaded(path):
    return base64.b64decode(re.search('text/x-python;base64,([^"]*)', path.read_text())[1])


def test_a_clear_gain_is_shown_with_its_interval_and_by_instance(tmp_path):
    # Where every job is late, this rule is optimal.
    said = words_of(report_of_one(tmp_path, ALL_LATE, reply(0, GOOD)), "result")
    run = dgs.show("latest", workspace=tmp_path)
    gain, seed = run.best.test_gains["test"], run.seed_test_scores["test"]
    assert "The winner beats the seed heuristic on unseen instances." in said
    assert (
        f"Test {seed:.6g} {run.best.test_scores['test']:.6g} +{gain.mean:.4g} "
        f"(+{gain.mean / -seed:.1%}) +{gain.low:.4g} to +{gain.high:.4g} 6 / 0 / 0 none"
    ) in said


ON_TEST = """
_instances, _evaluate = instances, evaluate


def instances(split):
    return [(split, jobs) for jobs in _instances(split)]


def evaluate(heuristic, instance):
    split, jobs = instance
    score = _evaluate(heuristic, jobs)
    is_seed = bool(heuristic(0, *jobs)[0] < 0)
    return {}
"""


@pytest.mark.parametrize(
    ("score", "body", "expected"),
    [
        ("score", "-weight / duration", ["No program beat the seed", "0 / 0 / 6"]),
        ("score if split == 'train' else -score", GOOD, ["does not carry over", "0 / 0 / 6"]),
        (
            "[score][split == 'test' and not is_seed]",
            GOOD,
            ["the winner fails there", "IndexError"],
        ),
        ("[score][split == 'test' and is_seed]", GOOD, ["not every gain has an interval"]),
        ("score", "1 / 0", ["nothing to ship", "why the samples failed"]),
    ],
)
def test_a_doubtful_winner_is_never_called_better(tmp_path, score, body, expected):
    path = report_of_one(tmp_path, ALL_LATE + ON_TEST.format(score), reply(0, body))
    said = words_of(path, "result")
    assert all(phrase in said for phrase in expected), said
    assert 'class="verdict good"' not in path.read_text()


def test_a_seed_without_a_score_is_compared_with_nothing(guided, tmp_path):
    run, workspace, _ = guided
    first, *rest = JournalReader(Workspace(workspace).find(run.run_id).journal).read()
    failed = Evaluation(failure=Failure("exception", "A placeholder."))
    first = replace(first, event=replace(first.event, seed_evaluation=failed))
    create_journal(Workspace(tmp_path).run_folder(run.run_id).journal, [first, *rest])
    (tmp_path / "blobs").symlink_to(workspace / "blobs")
    said = words_of(dgs.report(run, workspace=tmp_path), "result")
    assert f"Training failed {run.best.score:.6g} Test" in said


def test_a_click_has_what_lineage_has_and_a_reason(guided):
    run, workspace, _ = guided
    texts = texts_of(dgs.report(run, workspace=workspace))
    assert len(texts) == 1 + run.samples
    given = []
    for step in range(run.samples):
        program = dgs.lineage(run, step, workspace=workspace)[-1]
        own = texts[program.id]
        assert (own["code"], own["diff"]) == (program.code or "", program.diff or "")
        assert (own["prompt"], own["reply"]) == (program.prompt, program.reply)
        actions = [program.acquisition, *program.runners_up] if program.acquisition else []
        assert [row["terms"][0] for row in own["actions"]] == [f"{a.value:.4g}" for a in actions]
        given.append(re.search("no parent|Warm-up|highest acquisition", own["why"])[0])
    assert given == ["no parent"] * 3 + ["Warm-up"] * 3 + ["highest acquisition"] * 8


def test_every_unguided_method_has_its_rule_in_words():
    unguided = {name for name, preset in PRESETS.items() if not preset.is_guided}
    assert unguided == {*reasons._UNGUIDED, "iid"}


def test_every_kind_of_failure_has_its_cause_in_words():
    assert {*get_args(FailureKind)} <= {*tallies._CAUSES}


def test_operators_and_forecasts_agree_with_a_studys_analysis(guided):
    run, workspace, _ = guided
    path = dgs.report(run, workspace=workspace)
    outcomes = [outcome_of(history(workspace, run.run_id), "t", "m", 0)]
    grid = Grid(
        name="s", generator="m", budget=14, tasks=("t",), methods=("m",), cells=1, outcomes=outcomes
    )
    for row in courses.operators(courses.sequences(grid)).itertuples():
        counts = f"{row.share:.0%} {row.samples} {row.valid} {row.improved}"
        assert re.search(f"{row.operator} [a-z ]+ {counts}", words_of(path, "operators"))
    found = courses.calibration(courses.forecasts(grid)).iloc[0]
    assert re.findall(r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?", words_of(path, "calibration"))[:5] == [
        *(f"{found.error:.3g}", f"{found.bias:+.3g}", f"{found.parents_error:.3g}"),
        *(str(found.repeats + found.invalid), "8"),
    ]


def test_failures_spend_and_time_are_the_runs_own(guided):
    run, workspace, endpoint = guided
    path = dgs.report(run, workspace=workspace)
    failures = words_of(path, "failures")
    assert "It raised an exception 2 (14.3%) ZeroDivisionError" in failures
    assert "The reply held no program 1 (7.1%)" in failures
    read = sum(bill.input_tokens for bill in endpoint.billed)
    amounts = f"{read:,} {endpoint.billed_tokens - read:,} ${cost_billed(endpoint):.4f}"
    assert f"scripted samples 14 {amounts}" in words_of(path, "spend")
    assert words_of(path, "time").count("%") == len(run.seconds)


def test_usage_that_was_not_reported_is_not_shown_as_zero(tmp_path):
    said = words_of(report_of_one(tmp_path, TASK, no_usage(reply(0))), "spend")
    assert "unknown tokens, unknown cost" in said and "at most" in said and "$0.0000" not in said


def test_starts_are_the_users_own_and_no_calls(tmp_path):
    start = f"\ndef mine(now, duration, due, weight):\n    return {GOOD}\n\nSTARTS = [mine]\n"
    (task := tmp_path / "task.py").write_text(ALL_LATE + start)
    with ScriptedEndpoint(lambda *_: reply(0, "due")) as endpoint:
        run = dgs.run(task, budget=2, workspace=tmp_path, **paid(endpoint, method="iid"))
    path = dgs.report(run, workspace=tmp_path)
    assert "The winner is one of your starting heuristics" in words_of(path, "result")
    own = texts_of(path)[run.best.id]
    assert own["writer"] == "the task's author" and "starting heuristics" in own["why"]
    assert re.findall(r"\w+ samples \d+", words_of(path, "spend")) == ["scripted samples 1"]
    samples = outcome_of(history(tmp_path, run.run_id), "t", "m", 0).samples
    assert [(s.calls, s.cost) for s in samples] == [(0, 0), (1, run.cost_usd)]


def test_a_fork_says_what_it_inherited_and_who_wrote_it(guided, tmp_path):
    run, workspace, _ = guided
    options = {"from_step": 3, "engine": "inline", "workspace": workspace}
    fork = dgs.rerun(run, set={"llm.model": "built-in", "budget": 5}, **options)
    path = dgs.report(fork, workspace=workspace)
    assert f"Forked from run {run.run_id}" in words_of(path)
    assert "scripted samples" not in words_of(path, "spend")
    writers = [texts["writer"] for texts in texts_of(path).values()]
    assert [writer.endswith(run.run_id) for writer in writers] == [0, 1, 1, 1, 0, 0]
    assert writers[-1] == "the built-in generator"


@pytest.mark.parametrize("samples", [0, 2])
def test_an_unfinished_run_is_running_or_stopped_and_untested(task_file, tmp_path, samples):
    run = dgs.run(task_file, budget=2, workspace=tmp_path, **quick(method="eoh"))
    folder = Workspace(tmp_path).find(run.run_id)
    entries = list(JournalReader(folder.journal).read())
    commits = [n for n, entry in enumerate(entries) if isinstance(entry.event, Committed)]
    create_journal(folder.journal, entries[: commits[-1] + 1 if samples else 1])
    with folder.locked():
        running = words_of(dgs.report(run, workspace=tmp_path))
    stopped = words_of(dgs.report(run, workspace=tmp_path))
    assert f"{run.run_id} running" in running and f"{run.run_id} stopped" in stopped
    assert "not an LLM" in stopped and "inert: its wording of e2" in stopped
    assert "beats the seed" not in running + stopped
    assert f"dgs resume {run.run_id}" in stopped or "No program beat" in stopped
    assert ("No valid program yet" in running) == (not samples)


def test_the_download_is_the_exported_file_unless_that_was_edited(task_file, tmp_path):
    run = dgs.run(task_file, budget=2, workspace=tmp_path, **quick(method="iid"))
    winner = Workspace(tmp_path).find(run.run_id).winner
    assert downloaded(dgs.report(winner, workspace=tmp_path)) == winner.read_bytes()
    winner.write_text(winner.read_text() + "raise SystemExit\n")
    scored = history(tmp_path, run.run_id).best.program.code
    assert downloaded(dgs.report(winner, workspace=tmp_path)).decode() == scored


def test_a_file_whose_run_has_found_better_since_brings_a_warning(guided, tmp_path):
    run, workspace, _ = guided
    (old := tmp_path / "old.py").write_text(f"# dgs run {run.run_id}, program p0\n")
    with pytest.warns(UserWarning, match=f"has since found {run.best.id}"):
        dgs.report(old, workspace=workspace)


def test_a_pack_gives_the_same_report_beside_itself(guided, tmp_path):
    run, workspace, _ = guided
    packed = dgs.pack(run, tmp_path / "sent.dgs", workspace=workspace)
    path = dgs.report(packed, workspace=tmp_path / "nowhere")
    assert path == tmp_path / "sent.html"
    assert path.read_bytes() == dgs.report(run.run_id[:6], workspace=workspace).read_bytes()


def test_the_oldest_stored_run_has_a_report(pytestconfig, tmp_path):
    packed = pytestconfig.rootpath / "tests" / "fixtures" / "format-1.dgs"
    assert dgs.show(packed).best.id in texts_of(dgs.report(packed, output=tmp_path))


def test_only_an_earlier_report_is_overwritten(guided, tmp_path):
    run, workspace, _ = guided
    assert dgs.report(run, workspace=workspace) == workspace / "runs" / run.run_id / "report.html"
    for output, expected in (("a", "a.html"), ("a.html", "a.html"), ("b/", f"b/{run.run_id}.html")):
        path = dgs.report(run, output=f"{tmp_path}/{output}", workspace=workspace)
        assert path == tmp_path / expected and path.is_file()
    (mine := tmp_path / "mine.html").write_text("<!doctype html>\n<p>Mine")
    (link := tmp_path / "link.html").symlink_to(mine)
    for output in (mine, link, tmp_path / "mine"):
        with pytest.raises(dgs.InputError, match="is not a report by dgs"):
            dgs.report(run, output=output, workspace=workspace)
    assert mine.read_text().endswith("Mine")


def test_a_very_long_run_keeps_the_texts_of_the_winners_ancestors(guided, monkeypatch):
    run, workspace, _ = guided
    ancestors = {ancestor.id for ancestor in dgs.lineage(run, workspace=workspace)}
    monkeypatch.setattr(lineage, "MOST_WITH_TEXTS", len(ancestors) + 1)
    kept = {*texts_of(dgs.report(run, workspace=workspace))}
    assert ancestors < kept and len(kept) == len(ancestors) + 1


def test_a_runs_report_loads_no_heavy_library(guided):
    run, workspace, _ = guided
    program = (
        "import sys, dgs; "
        "dgs.report(sys.argv[1], workspace=sys.argv[2]); "
        "print({'numpy', 'pandas', 'matplotlib', 'scipy', 'torch'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", program, run.run_id, workspace]
    assert subprocess.check_output(command, text=True) == "set()\n"
