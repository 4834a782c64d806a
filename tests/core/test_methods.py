"""What every method promises. A run here is `dgs.run` on a real task and sandbox."""

from contextlib import nullcontext

import pytest

import dgs
from dgs_core.methods import PRESETS
from dgs_core.stages import ASK
from support.endpoint import ScriptedEndpoint
from support.runs import SHORT, TASK, course, history, paid, quick, reply
from support.worlds import CRASH, NO_CODE, World, listed

# The ablations are `dgs` with one setting changed.
# Those that make free edits take more steps than samples, and have test_plus_runs.py.
METHODS = [
    name
    for name, preset in PRESETS.items()
    if not (name.startswith("dgs-no-") or name == "h4" or preset.makes_edits)
]
# Small enough that every phase of every method comes within 16 samples.
SMALL = {"population": 3, "first_population": 4, "islands": 2, "root_children": 2, "pool_size": 3}
SMALL |= {"full_steps": 2, "fast_steps": 1}
every_method = pytest.mark.parametrize("method", METHODS)


def is_sample(body):
    return body["messages"][-1]["content"].startswith("You are designing")


def scripted(child):
    return ScriptedEndpoint(lambda index, body: child(index) if is_sample(body) else "A hint.")


def run(task_file, workspace, endpoint, **options):
    options |= {"set": SMALL, "test_sets": "none", "workspace": workspace}
    return dgs.run(task_file, **(paid(endpoint, **options) if endpoint else quick(**options)))


def mixed(index):
    return {5: "No idea.", 8: reply(8, "1 // 0")}.get(index, reply(index))


@every_method
@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("generator", ["built-in", "endpoint"])
def test_a_run_stops_at_its_budget_counts_its_calls_resumes_and_replays(
    method, concurrency, generator, task_file, tmp_path
):
    with scripted(mixed) if generator == "endpoint" else nullcontext() as endpoint:
        first = run(task_file, tmp_path, endpoint, method=method, budget=9, concurrency=concurrency)
        before = course(tmp_path, first.run_id)
        assert first.samples == len(before) == 9
        longer = dgs.resume(first.run_id, budget=16, workspace=tmp_path)
    assert (longer.status, longer.samples) == ("finished", 16)
    assert course(tmp_path, first.run_id)[:9] == before
    replay = dgs.replay(first.run_id, workspace=tmp_path)
    assert (replay.divergence, replay.steps) == (None, 16)

    auxiliary = sum(stage == ASK.name for _, stage, _ in history(tmp_path, first.run_id).staged)
    assert bool(auxiliary) == (generator == "endpoint" and method in ("reevo", "mcts-ahd"))
    if endpoint:
        assert sum(map(is_sample, endpoint.requests)) == 16
        assert longer.llm_calls == len(endpoint.requests) == 16 + auxiliary
        assert longer.tokens == endpoint.billed_tokens
    elif concurrency == 1 and method != "mcts-ahd":  # whose exploration depends on the budget
        straight = run(task_file, tmp_path, None, method=method, budget=16)
        assert course(tmp_path, straight.run_id) == course(tmp_path, first.run_id)


@every_method
@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize(("later", "valid"), [(NO_CODE, 1), (CRASH, 1), (0.5, 16)])
def test_a_search_spends_its_budget_on_invalid_or_equal_children(method, concurrency, later, valid):
    script = listed(0.5, then=lambda _: later)
    world = World(method, 16, script, concurrency=concurrency, **SHORT, **SMALL)
    assert (len(world.requests), world.history.valid) == (16, valid)


@every_method
def test_the_built_in_generator_copes_with_a_task_where_all_score_alike(method, tmp_path):
    flat = tmp_path / "flat.py"
    flat.write_text(TASK.replace("return -cost", "return 1.0"))
    assert run(flat, tmp_path, None, method=method, budget=12, concurrency=3).curve == (1.0,) * 12


@every_method
def test_a_run_with_no_valid_child_gives_up_and_says_why(method, task_file, tmp_path):
    with (
        scripted(lambda _: "No idea.") as endpoint,
        pytest.raises(dgs.RunFailed, match="first 10 samples all failed"),
    ):
        run(task_file, tmp_path, endpoint, method=method, budget=50, concurrency=3)
    assert len(endpoint.requests) <= 12


@pytest.mark.parametrize("method", ["funsearch", "eoh", "reevo", "mcts-ahd", "h3", "h5"])
def test_a_fork_with_no_change_takes_its_parents_course(method, task_file, tmp_path):
    parent = run(task_file, tmp_path, None, method=method, budget=14, concurrency=3)
    fork = dgs.rerun(parent.run_id, from_step=8, workspace=tmp_path)
    assert course(tmp_path, fork.run_id) == course(tmp_path, parent.run_id)
