"""Whole runs of dgs-plus and of its control."""

import random
import signal
from pathlib import Path

import pytest

import dgs
from dgs_core.errors import InfrastructureError
from dgs_core.operators import FREE_EDITS
from dgs_core.report.reasons import reason_for
from dgs_core.stages import SCORE_ACTIONS, STAGE_NAMES
from dgs_evaluators import sandboxes
from support.cli import dgs_cli
from support.endpoint import ScriptedEndpoint
from support.runs import ONE_LONG_INSTANCE, SANDBOX, TASK, course, history, paid, reply
from support.studies import write_study


def plus(workspace, **options):
    usual = {"method": "dgs-plus", "engine": "inline", "sandbox": SANDBOX, "workspace": workspace}
    return usual | options | {"set": {"initial": 6} | options.get("set", {})}


@pytest.fixture(scope="module")
def finished(task_file, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("plus")
    return workspace, dgs.run(task_file, **plus(workspace, budget=20, max_evals=40))


def test_both_caps_hold_and_free_edits_take_no_sample(finished):
    workspace, run = finished
    candidates = list(history(workspace, run.run_id).candidates.values())
    edits = [child for child in candidates if child.action.operator in FREE_EDITS]
    assert {child.action.operator for child in edits} == set(FREE_EDITS)
    assert run.free_edits == len(edits) == len(candidates) - run.samples > run.samples
    assert len(run.curve) == run.samples <= 20
    assert run.curve[-1] == run.best.score > run.seed_score
    assert 35 < run.evaluations <= 40 < len(candidates)
    assert run.evaluations == pytest.approx(sum(child.evaluation.share for child in candidates))


def test_only_a_whole_evaluation_gives_a_score(finished, task_file, tmp_path):
    workspace, run = finished
    candidates = history(workspace, run.run_id).candidates.values()
    assert run.dropped["raced"] > 10
    assert all(child.score is None for child in candidates if child.dropped)
    scored = [child for child in candidates if child.score is not None][-5:]
    for child in scored:
        (tmp_path / f"{child.id}.py").write_text(child.program.code)
    files = [tmp_path / f"{child.id}.py" for child in scored]
    again = dgs.eval(task_file, *files, run.best.path, sandbox=SANDBOX)
    assert [each.score for each in again] == [*(child.score for child in scored), run.best.score]


def test_it_replays_and_its_surrogates_give_their_logged_values(finished):
    workspace, run = finished
    replay = dgs.replay(run, evaluate=True, workspace=workspace)
    assert replay.identical
    assert set(STAGE_NAMES) == set(replay.recomputed)
    version = dgs.surrogate(run, 30, workspace=workspace)
    assert version.acquisitions() == version.logged


def test_the_lineage_and_the_report_say_what_became_of_an_edit(finished):
    workspace, run = finished
    table = dgs.programs(run, workspace=workspace)
    step = table[(table.operator == "tune") & (table.dropped == "raced")].step.iloc[0]
    shown = dgs_cli("lineage", run.run_id, step, "--workspace", workspace).out
    assert f"step {step}  tune(" in shown
    assert "stopped early" in shown
    assert "a free edit of its parents" in shown
    assert f"Free edits, which take no sample: {run.free_edits}." in Path(run.report).read_text()


def test_a_fork_goes_on_as_its_parent_did_and_a_run_can_be_extended(finished):
    workspace, run = finished
    fork = dgs.rerun(run, from_step=40, workspace=workspace)
    assert course(workspace, fork.run_id) == course(workspace, run.run_id)
    longer = dgs.resume(fork, budget=24, max_evals=48, workspace=workspace)
    assert 43 < longer.evaluations <= 48
    assert dgs.replay(longer, workspace=workspace).identical


def test_a_fork_that_keeps_a_sample_needs_the_budget_for_it(finished):
    workspace, run = finished
    with pytest.raises(dgs.InputError, match="Raise it with --budget"):
        dgs.rerun(run, from_step=4, stage="generate", budget=4, workspace=workspace)


def test_a_sample_that_was_chosen_before_a_kill_yields_to_a_lower_budget(
    finished, task_file, workspace
):
    whole = history(finished[0], finished[1].run_id)
    step = next(c.step for c in whole.candidates.values() if c.action.parents and c.sample == 0)
    command = ["run", task_file, "--method", "dgs-plus", "--sandbox", SANDBOX, "--engine", "inline"]
    command += ["--workspace", workspace, "--set", "initial=6", "budget=20", "max_evals=40"]
    done = dgs_cli(
        *(SCORE_ACTIONS.name, step, "after", *command),
        module="support.killed_dgs",
        env={"PYTHONPATH": str(Path(__file__).parents[1])},
    )
    assert done.status == -signal.SIGKILL
    begun = whole.samples_before(step)
    assert dgs.resume("latest", budget=begun, workspace=workspace).samples == begun


def test_unguided_it_draws_its_actions_by_lot_and_says_so(task_file, workspace):
    run = dgs.run(task_file, **plus(workspace, budget=8, max_evals=14, set={"guided": False}))
    stored = history(workspace, run.run_id)
    assert SCORE_ACTIONS.name not in {name for _, name, _ in stored.staged}
    edit = next(child for child in stored.candidates.values() if child.sample is None)
    assert "`guided` is off" in reason_for(stored, edit)


def test_a_child_is_raced_against_its_own_parent_so_lesser_lines_advance(finished):
    candidates = history(finished[0], finished[1].run_id).candidates
    stopped = [c for c in candidates.values() if c.dropped == "raced" and c.action.parents]
    parents = [candidates[child.action.parents[0]].score for child in stopped]
    assert all(c.evaluation.estimate <= score for c, score in zip(stopped, parents, strict=True))


def test_a_task_that_keeps_state_between_instances_is_not_raced(tmp_path, workspace):
    task = tmp_path / "carried.py"
    stateful = "SEEN.append(cost)\n    return -cost * len(SEEN)"
    task.write_text(TASK.replace("return -cost", stateful) + "SEEN = []\n")
    with pytest.warns(UserWarning, match="evaluated in full"):
        run = dgs.run(task, **plus(workspace, budget=10, max_evals=16))
    assert "raced" not in run.dropped
    assert dgs.eval(task, run.best.path, sandbox=SANDBOX)[0].score == run.best.score
    check = dgs.doctor(task, sandbox=SANDBOX, encoder="ngrams")["repeatable"]
    assert check.status == "warning" and "which other instances" in check.message


@pytest.mark.parametrize("concurrency", [1, 3])
def test_kills_leave_the_result_as_it_would_have_been(task_file, tmp_path, concurrency):
    caps = {"budget": 14, "max_evals": 28, "concurrency": concurrency}
    whole = dgs.run(task_file, **plus(tmp_path / "a", **caps))
    command = ["run", task_file, "--method", "dgs-plus", "--sandbox", SANDBOX, "--set", "initial=6"]
    command += [f"{name}={value}" for name, value in caps.items()]
    staged = history(tmp_path / "a", whole.run_id).staged
    for index, stage in enumerate(random.Random(concurrency).sample(STAGE_NAMES, 3)):
        step = min(s for s, name, _ in staged if name == stage and s >= 10 + 8 * index)
        done = dgs_cli(
            *(stage, step, "after", *command, "--engine", "inline", "--workspace", tmp_path / "b"),
            module="support.killed_dgs",
            env={"PYTHONPATH": str(Path(__file__).parents[1])},
        )
        assert done.status == -signal.SIGKILL
        command = ["resume", "latest"]
    resumed = dgs.resume("latest", workspace=tmp_path / "b")
    assert course(tmp_path / "b", resumed.run_id) == course(tmp_path / "a", whole.run_id)
    assert resumed.evaluations == whole.evaluations <= 28


def test_with_nothing_to_race_on_it_screens_by_behaviour_and_pays_for_probes(long_task, workspace):
    run = dgs.run(long_task, **plus(workspace, budget=40, max_evals=22, test_sets="none"))
    stored = history(workspace, run.run_id)
    assert stored.settings.encoder == "behaviour"
    screened = [c.evaluation.share for c in stored.candidates.values() if c.dropped == "screened"]
    assert set(screened) == {32 / 1120}
    assert run.evaluations <= 22
    assert dgs.replay(run, workspace=workspace).identical
    with pytest.raises(dgs.InputError, match="cannot change to or from the encoder behaviour"):
        dgs.rerun(run, from_step=10, encoder="ngrams", workspace=workspace)


def test_the_papers_method_can_use_behaviour_too(long_task, workspace):
    options = plus(workspace, method="dgs", encoder="behaviour", budget=9, set={"warmup": 1})
    run = dgs.run(long_task, test_sets="none", **options)
    assert run.evaluations == pytest.approx(9 * (1 + 32 / 1120))
    assert dgs.replay(run, evaluate=True, workspace=workspace).identical


@pytest.mark.parametrize(
    "change",
    [
        ("[:4] * 20", "[:4]"),
        ("    return -due\n", "    SEEN.append(now)\n    return -due * (-1) ** (len(SEEN) % 3)\n"),
    ],
    ids=["called rarely", "keeps state"],
)
def test_where_a_probe_cannot_serve_it_works_on_code_features(long_task, workspace, change):
    text = ONE_LONG_INSTANCE.replace(*change).replace("\ndef priority", "SEEN = []\ndef priority")
    long_task.write_text(text)
    run = dgs.run(long_task, **plus(workspace, budget=9, max_evals=12, test_sets="none"))
    assert history(workspace, run.run_id).started.task.probe_share == 0
    assert run.free_edits > 0
    assert "screened" not in run.dropped


def test_an_llm_sees_scores_and_failed_ideas_and_repairs_are_budgeted(task_file, workspace):
    def script(index, body):
        return reply(
            index, "{slope} / lenght" if index in (2, 8, 12) else "-due * {slope} - duration"
        )

    with ScriptedEndpoint(script) as endpoint:
        run = dgs.run(
            task_file, **paid(endpoint, method="dgs-plus", budget=20, workspace=workspace)
        )
    prompts = [body["messages"][0]["content"] for body in endpoint.requests]
    assert len(prompts) == run.samples == run.llm_calls == 20
    assert sum("name 'lenght' is not defined" in prompt for prompt in prompts) == 2
    assert "Heuristic 1, score -" in prompts[-1]
    assert "Do not repeat them:\n- Idea" in prompts[-1]
    assert dgs.replay(run, workspace=workspace).identical


def test_a_repeated_reply_is_not_evaluated_again(task_file, workspace):
    with ScriptedEndpoint(lambda *_: reply(0)) as endpoint:
        options = paid(endpoint, method="dgs-plus", budget=12, set={"edits": []})
        run = dgs.run(task_file, workspace=workspace, **options)
    assert (run.samples, run.evaluations, run.dropped) == (12, 1, {"repeat": 11})


def test_a_study_compares_it_with_its_control_at_equal_caps(tmp_path, task_file, workspace):
    methods = ["dgs-plus", "eoh-edits", "eoh"]
    file = write_study(
        tmp_path, task_file, methods=methods, seeds=1, budget=12, max_evals=24, population=2
    )
    ours, control, plain = (
        c.run for c in dgs.study(file, workspace=workspace, engine="inline").cells
    )
    assert (control.samples, control.evaluations) == (12, 24)
    assert (plain.samples, plain.free_edits) == (12, 0)
    curves = dgs.analyse("grid", workspace=workspace).tables["curves"].groupby("method").last()
    assert curves.loc["dgs-plus", ["at", "mean"]].tolist() == [ours.samples, ours.best.score]


@pytest.mark.xdist_group("prefect")
def test_prefect_gives_the_same_run_and_mlflow_mirrors_it(task_file, served_workspace, tmp_path):
    inline = dgs.run(task_file, **plus(tmp_path, budget=8, max_evals=12))
    served = dgs.run(task_file, **plus(served_workspace, budget=8, max_evals=12, engine="prefect"))
    assert course(served_workspace, served.run_id) == course(tmp_path, inline.run_id)
    last = dgs.lineage(served, served.samples + served.free_edits - 1, workspace=served_workspace)[
        -1
    ]
    assert last.mlflow
    assert set(STAGE_NAMES) - {"evaluate"} <= set(last.prefect)


def test_a_fork_of_a_tuned_file_does_not_run_it_unconfined(task_file, tmp_path, monkeypatch):
    (given := tmp_path / "given.py").write_text(reply(1).split("```")[1].removeprefix("python"))
    tuned = dgs.tune(task_file, given, max_evals=3, workspace=tmp_path)
    works = sandboxes._open

    def only_unconfined(kind, libraries):
        if kind != "none":
            raise InfrastructureError("It is gone.")
        return works(kind, libraries)

    monkeypatch.setattr(sandboxes, "_open", only_unconfined)
    with pytest.raises(dgs.InputError, match="No sandbox is available"):
        dgs.rerun(tuned.run, from_step=1, workspace=tmp_path)
