"""A search that starts from the user's existing heuristics."""

import pytest

import dgs
from support.endpoint import ScriptedEndpoint
from support.runs import TASK, history, paid, quick, reply

STARTS = '''

def shortest(now, duration, due, weight):
    """Shortest job first."""
    return -duration


def densest(now, duration, due, weight):
    return weight / duration - 0.05 * due


STARTS = [shortest, densest]
'''


@pytest.fixture
def task(tmp_path):
    path = tmp_path / "started.py"
    path.write_text(TASK + STARTS)
    return path


@pytest.mark.parametrize("method", ["dgs", "funsearch", "eoh", "reevo", "mcts-ahd", "h3"])
def test_every_method_scores_the_starts_and_breeds_from_them(task, workspace, method):
    sizes = {"population": 2, "first_population": 3, "islands": 1}
    run = dgs.run(task, **quick(method=method, budget=14, set=sizes, workspace=workspace))
    first, second, *others = history(workspace, run.run_id).candidates.values()
    assert (first.action.operator, first.program.idea) == ("start", "Shortest job first.")
    assert second.score > max(first.score, run.seed_score)
    assert any(second.id in child.action.parents for child in others) or method == "funsearch"
    assert run.best.score >= second.score
    assert dgs.replay(run, workspace=workspace).identical


def test_a_start_costs_no_call_and_is_named_if_it_wins(task, workspace):
    with ScriptedEndpoint(lambda index, _: reply(index, "duration")) as endpoint:
        run = dgs.run(task, **paid(endpoint, budget=5, workspace=workspace))
    assert (run.samples, run.llm_calls, len(endpoint.requests)) == (5, 3, 3)
    assert (run.best.step, run.best.generator) == (1, "task")
    assert "one of your starting heuristics" in run.best.warning


def test_valid_starts_do_not_hide_a_model_that_writes_nothing_valid(task, workspace):
    with (
        ScriptedEndpoint(lambda *_: "No code.") as endpoint,
        pytest.raises(dgs.RunFailed, match="The first 10 samples all failed"),
    ):
        dgs.run(task, **paid(endpoint, budget=50, method="iid", workspace=workspace))
    assert len(endpoint.requests) == 10


@pytest.mark.parametrize("method", ["dgs-plus", "eoh-edits"])
def test_more_starts_than_samples_do_not_break_the_budget(task, workspace, method):
    task.write_text(task.read_text().replace("[shortest, densest]", "[densest, shortest]"))
    with ScriptedEndpoint(lambda index, _: reply(index)) as endpoint:
        options = paid(endpoint, method=method, budget=1, max_evals=15, workspace=workspace)
        run = dgs.run(task, **options)
    assert (run.status, run.samples, endpoint.requests) == ("finished", 1, [])
