"""What dgs-plus must not save on: paid replies, programs that only look alike, and free edits."""

import pytest

import dgs
from dgs_evaluators.behaviour import Prober
from support.endpoint import ScriptedEndpoint, truncated
from support.runs import TASK, history, paid, reply

LEVELS = '''"""Pass as many levels as possible."""


def skill(level: int) -> float:
    """What is brought to a level."""
    return 0.0


HEURISTIC = skill


def instances(split):
    return list(range(1, 9))


def evaluate(heuristic, level):
    return float(heuristic(level) >= level)
'''
ONE_INSTANCE = TASK.replace("for _ in range(6)", "for _ in range(1)")


def search(task, workspace, script, **options):
    with ScriptedEndpoint(script) as endpoint:
        options = paid(endpoint, method="dgs-plus", encoder="auto", test_sets="none", **options)
        run = dgs.run(task, workspace=workspace, **options)
    prompts = [body["messages"][0]["content"] for body in endpoint.requests]
    return run, list(history(workspace, run.run_id).candidates.values()), prompts


def written(folder, text):
    (path := folder / "mine.py").write_text(text)
    return path


def usual(index, body):
    return reply(index)


@pytest.mark.parametrize("caps", [{"budget": 10}, {"budget": 30, "max_evals": 12}], ids=str)
def test_ties_on_passed_levels_do_not_drop_a_program_that_passes_more(tmp_path, workspace, caps):
    def script(index, body):
        skill = 1 + index % 3 if index < 6 else 8
        return (
            f"{{Idea {index}.}}\n```python\ndef skill(level):\n    return len('{'x' * skill}')\n```"
        )

    assert search(written(tmp_path, LEVELS), workspace, script, **caps)[0].best.score == 1


def test_a_paid_reply_is_screened_out_only_where_evaluations_are_dearer(long_task, workspace):
    def screened_samples(**caps):
        _, candidates, _ = search(long_task, workspace, usual, **caps)
        return sum(c.dropped == "screened" for c in candidates if c.sample is not None)

    assert screened_samples(budget=20) == 0
    assert screened_samples(budget=30, max_evals=12) > 0


def test_a_task_with_nothing_to_save_on_still_gets_free_edits(tmp_path, workspace):
    run, _, _ = search(written(tmp_path, ONE_INSTANCE), workspace, usual, budget=12)
    assert (run.samples, run.free_edits) == (12, 3)
    assert 12 < run.evaluations <= 15


def test_few_evaluations_do_not_all_go_on_samples_with_no_parent(tmp_path, workspace):
    task, caps = written(tmp_path, ONE_INSTANCE), {"budget": 100, "max_evals": 12}
    _, candidates, _ = search(task, workspace, usual, set={"initial": 20}, **caps)
    assert sum(not child.action.parents for child in candidates) == 4


def test_edits_follow_though_all_samples_were_in_flight_at_once(task_file, workspace):
    run, _, _ = search(task_file, workspace, usual, budget=4, max_evals=16, concurrency=8)
    assert run.free_edits > 10
    assert dgs.replay(run, workspace=workspace).identical


def test_samples_are_asked_for_together_so_that_slow_replies_overlap(task_file, workspace):
    _, candidates, _ = search(task_file, workspace, usual, budget=32, max_evals=48, concurrency=8)
    windows = {child.step // 8 for child in candidates if child.sample is not None}
    assert len(candidates) > 64
    assert len(windows) <= 6


def test_no_prompt_forbids_the_idea_that_it_asks_to_build_on(task_file, workspace):
    _, _, prompts = search(task_file, workspace, usual, budget=24, max_evals=48)
    parts = [prompt.split("Do not repeat them:") for prompt in prompts if "Do not" in prompt]
    pairs = [(shown, idea) for shown, rest in parts for idea in rest.split("\n\n")[0].split("\n- ")]
    assert len(parts) > 10
    assert not any(idea and idea in shown for shown, idea in pairs)


def test_a_reply_that_was_refused_is_never_run_as_a_probe(long_task, workspace, monkeypatch):
    probed, probe = [], Prober.probe
    monkeypatch.setattr(
        Prober, "probe", lambda self, code: probed.append(code) or probe(self, code)
    )

    def script(index, body):
        return truncated("print('refused')") if index == 1 else reply(index)

    search(long_task, workspace, script, budget=5)
    assert len(probed) > 4
    assert not any("refused" in code for code in probed)


def test_after_a_spending_cap_a_fork_can_go_on_with_free_edits_alone(task_file, workspace):
    with ScriptedEndpoint(usual) as endpoint:
        options = paid(endpoint, method="dgs-plus", budget=40, max_evals=30, max_tokens=9000)
        run = dgs.run(task_file, workspace=workspace, **options)
        steps = run.samples + run.free_edits
        fork = dgs.rerun(run, from_step=steps, budget=run.samples, workspace=workspace)
    assert len(endpoint.requests) == fork.samples == run.samples < 40
    assert fork.free_edits > run.free_edits + 10
