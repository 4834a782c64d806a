import ast
import random
import time
from pathlib import Path

import pytest

import dgs
from dgs_core.stages import SCORE_ACTIONS, STAGE_NAMES, TRAIN_UTILITY
from support.cli import dgs_cli
from support.docker import needs_docker
from support.endpoint import ScriptedEndpoint, delay
from support.real_model import real_model
from support.runs import QUICK_OPTIONS, SANDBOX, TASK, course, history, paid, quick, reply


def test_a_run_beats_the_seed_and_its_winner_scores_the_same_again(task_file, workspace):
    options = [*QUICK_OPTIONS, "--engine", "inline", "--workspace", workspace, "--json"]
    done = dgs_cli("run", task_file, "--budget", 25, *options)
    run, best = done.json, done.json["best"]
    assert (done.status, run["status"], run["generator"]) == (0, "finished", "built-in")
    assert (run["samples"], run["llm_calls"], run["tokens"], run["cost_usd"]) == (25, 0, 0, 0)
    assert run["curve"] == sorted(run["curve"]) and len(run["curve"]) == 25
    assert run["curve"][-1] == best["score"] > run["seed_score"]
    assert set(STAGE_NAMES) <= set(run["seconds"])
    for split, score in [("train", best["score"]), ("test", best["test_scores"]["test"])]:
        [again] = dgs.eval(task_file, best["path"], split=split, sandbox=SANDBOX)
        assert again.score == score
    assert dgs_cli("show", "latest", "--json", "--workspace", workspace).json == run
    assert dgs_cli("--workspace", workspace, "runs", "--json").json == [run]
    shown = dgs_cli("show", run["run_id"][:4], env={"DGS_WORKSPACE": str(workspace)}).out
    assert best["path"] in shown and "the built-in generator" in shown and "LLM" not in shown


def test_algorithm_one_has_its_three_phases(task_file, workspace):
    run = dgs.run(task_file, budget=13, workspace=workspace, **quick())
    stored = history(workspace, run.run_id)
    operators = [decided.action.operator for decided in stored.decided.values()]
    assert operators[:3] == ["i1"] * 3 and "i1" not in operators[3:]
    updates = [stored.result(TRAIN_UTILITY, step) for step in range(13)]
    assert updates[:6] == [None] * 6
    assert [update.full for update in updates[6:]] == [True, False, False] * 2 + [True]
    assert len({update.representation for update in updates[6:]}) == 3
    for step in range(6, 13):
        version = dgs.surrogate(run.run_id, step, workspace=workspace)
        scores = sorted({c.score for c in stored.candidates.values() if c.step < step})[::-1][:10]
        assert [stored.candidates[program].score for program in version.pool] == scores
        size = len(version.pool)
        assert len(version.logged) == 2 * size + size * (size - 1)
        assert max(version.logged, key=lambda row: row.value).action == stored.decided[step].action


@pytest.mark.parametrize("task", ["tsp", "kp", "obp", "asp", "cvrp-aco"])
def test_every_built_in_task_runs_through_a_guided_step(task, workspace):
    run = dgs.run(task, budget=7, test_sets="none", workspace=workspace, **quick())
    assert (run.status, run.valid) == ("finished", 7)


@needs_docker
def test_the_papers_method_takes_modernbert_and_docker_and_it_replays(task_file, workspace):
    run = dgs.run(task_file, method="dgs", budget=22, engine="inline", workspace=workspace)
    assert run.sandbox == "docker"
    assert b"ModernBERT" in bytes(history(workspace, run.run_id).staged[20, "encode", 0].result)
    assert dgs.replay(run.run_id, workspace=workspace).identical


def test_test_sets_are_made_only_after_the_last_sample(tmp_path, workspace):
    marker, task = tmp_path / "touched", tmp_path / "watched.py"
    spy = f'def instances(split):\n    if split != "train":\n        open({str(marker)!r}, "w")\n'
    task.write_text(TASK.replace("def instances(split):\n", spy))
    seen = []
    with ScriptedEndpoint(lambda i, body: seen.append(marker.exists()) or reply(i)) as endpoint:
        run = dgs.run(task, budget=4, workspace=workspace, **paid(endpoint))
    assert seen == [False] * 4 and marker.exists() and run.best.test_scores["test"] < 0


def test_a_broken_test_split_does_not_cost_the_winner(tmp_path, workspace):
    task = tmp_path / "half.py"
    task.write_text(TASK.replace('0 if split == "train" else 1', '{"train": 0}[split]'))
    run = dgs.run(task, budget=3, workspace=workspace, **quick())
    assert run.status == "finished" and "half.py:" in run.message and Path(run.best.path).exists()


def test_the_order_of_arrival_changes_no_decision(task_file, workspace):
    def run_with(delays):
        def script(index, body):
            prompt = body["messages"][0]["content"]
            # The first four prompts are alike, and are sent together.
            return delay(delays.uniform(0, 0.08), reply(sum(prompt.encode()) % 9973))

        with ScriptedEndpoint(script) as endpoint:
            run = dgs.run(
                task_file, budget=24, concurrency=4, workspace=workspace, **paid(endpoint)
            )
        return run.run_id

    first, second = run_with(random.Random(1)), run_with(random.Random(2))
    assert course(workspace, first) == course(workspace, second)


def test_a_window_is_kept_full_of_different_actions_that_see_only_the_past(task_file, workspace):
    in_flight, most = [], []

    def script(index, body):
        in_flight.append(index)
        most.append(len(in_flight))
        time.sleep(0.25)
        in_flight.remove(index)
        return reply(index)

    with ScriptedEndpoint(script) as endpoint:
        run = dgs.run(task_file, budget=20, concurrency=4, workspace=workspace, **paid(endpoint))
    assert max(most) == 4
    stored = history(workspace, run.run_id)
    for step in range(8, 20):
        actions = [stored.decided[earlier].action for earlier in range(step - 3, step + 1)]
        assert actions[-1] not in actions[:-1]
        assert all(
            stored.candidates[p].step <= step - 4 for p in stored.result(SCORE_ACTIONS, step).pool
        )


def test_a_models_text_stays_text_in_the_winner_and_the_terminal(task_file, workspace):
    idea = 'coding: utf-7 \x1b[2J\x1b]0;x\x07 "] click n0 \r import os \u2028 <script>'
    text = (
        reply(0).replace("Idea 0.", idea).replace("    return", "    print('\\x1b[2J')\n    return")
    )
    with ScriptedEndpoint(lambda index, body: text) as endpoint:
        run = dgs.run(task_file, budget=1, workspace=workspace, **paid(endpoint))
    assert "<script>" in run.best.idea
    code = history(workspace, run.run_id).best.program.code
    assert ast.dump(ast.parse(Path(run.best.path).read_bytes())) == ast.dump(ast.parse(code))
    for words in (["show"], ["lineage", "--full"], ["lineage", "--format", "mermaid"]):
        out = dgs_cli(*words, "latest", "--workspace", workspace).out
        assert "utf-7" in out and not {"\x1b", "\x07", "\r"} & set(out)
    assert out.count('"') == 2 and "<script>" not in out


@pytest.mark.xdist_group("model")
def test_a_real_models_replies_each_end_as_a_score_or_a_reason(workspace):
    with real_model() as (base_url, model):
        options = quick(set={"llm.max_output_tokens": 160}, llm=model, base_url=base_url)
        try:
            run = dgs.run("kp", budget=2, test_sets="none", workspace=workspace, **options)
        except dgs.RunFailed as failed:
            run = failed.run
    assert (run.samples, run.llm_calls, run.generator) == (2, 2, model)
    assert run.tokens > 200 and run.cost_usd is None
    for step in range(2):
        program = dgs.lineage(run.run_id, step, workspace=workspace)[-1]
        assert program.reply and (program.score is None) == bool(program.error)
        assert program.score is not None or program.error.message
