"""Whole runs on tasks that were written for other tools."""

import re

import pytest

import dgs
from dgs_core.errors import InputError
from dgs_core.extraction import regions
from support.endpoint import ScriptedEndpoint
from support.other_tools import EOH_NEW, EOH_OLD, INITIAL, KEY, LLM4AD, OPENEVOLVE, folder_of
from support.runs import SANDBOX, files_holding, history, paid, quick

pytestmark = pytest.mark.filterwarnings("ignore:(These settings of the task|The task's)")


def test_the_built_in_generator_improves_an_llm4ad_task(tmp_path, workspace):
    task = folder_of(tmp_path, LLM4AD)
    run = dgs.run(task, workspace=workspace, **quick(method=None, budget=12, max_evals=20))
    assert run.best.score > run.seed_score
    assert dgs.eval(task, run.best.path, sandbox=SANDBOX)[0].score == run.best.score
    assert dgs.replay(run.run_id, workspace=workspace).identical


@pytest.mark.parametrize("files", [EOH_OLD, EOH_NEW], ids=["no seed", "a class"])
def test_where_the_built_in_generator_cannot_write_the_run_says_so_first(
    tmp_path, workspace, files
):
    with pytest.raises(InputError, match="--llm"):
        dgs.run(folder_of(tmp_path, files), workspace=workspace, **quick())
    assert dgs.runs(workspace=workspace) == []


@pytest.mark.parametrize(
    "method", [None, "dgs", "funsearch", "eoh", "reevo", "mcts-ahd", "hill-climb", "iid", "h1"]
)
def test_every_method_copes_with_a_task_that_has_no_seed(tmp_path, workspace, method):
    def guesses(index, body):
        value = index if index else None  # The first fails too.
        return f"{{Guess it.}}\n```python\ndef guess(hint, round):\n    return {value}\n```"

    with ScriptedEndpoint(guesses) as endpoint:
        options = paid(endpoint, method=method, budget=8, set={"first_population": 3})
        run = dgs.run(folder_of(tmp_path, EOH_OLD), workspace=workspace, **options)
    assert (run.status, run.seed_score, run.valid) == ("finished", None, 7)
    assert -3 <= run.best.score <= 0


@pytest.mark.parametrize("method", [None, "eoh", "funsearch"])
def test_an_openevolve_task_grows_by_edits_and_its_key_is_stored_nowhere(
    tmp_path, workspace, method
):
    def edits(index, body):
        line = re.findall(r"return x / 10.*", body["messages"][-1]["content"])[-1]
        return f"{{Add one.}}\n<<<<<<< SEARCH\n{line}\n=======\n{line} + 1\n>>>>>>> REPLACE"

    task = folder_of(tmp_path, OPENEVOLVE)
    with ScriptedEndpoint(edits) as endpoint:
        options = paid(endpoint, method=method, budget=6, set={"population": 1, "islands": 1})
        run = dgs.run(task, workspace=workspace, **options)
    assert all("<<<<<<< SEARCH" in str(request) for request in endpoint.requests)
    assert run.best.score > 2 > run.seed_score
    winner = history(workspace, run.run_id).candidates[run.best.id].program
    assert regions.split(winner.code).fixed == regions.split(INITIAL).fixed
    assert dgs.eval(task, run.best.path, sandbox=SANDBOX)[0].score == run.best.score
    assert files_holding(KEY, workspace) == []


def test_the_built_in_generator_writes_into_an_evolve_block(tmp_path, workspace):
    program = INITIAL.replace("x / 10", "-due").replace("height(x)", "height(size, due)")
    evaluator = OPENEVOLVE["evaluator.py"].partition("def evaluate")[0] + (
        "import numpy as np\n"
        "def evaluate(path):\n"
        "    rate, jobs = load(path).height, np.random.default_rng(0).uniform(1, 9, (9, 2, 12))\n"
        "    orders = [size[np.argsort(-rate(size, due))] for size, due in jobs]\n"
        "    return {'combined_score': -np.cumsum(orders, axis=1).sum()}\n"
    )
    task = folder_of(
        tmp_path, OPENEVOLVE, {"initial_program.py": program, "evaluator.py": evaluator}
    )
    run = dgs.run(task, workspace=workspace, **quick(method=None, budget=8, max_evals=16))
    assert (run.valid, run.best.score > run.seed_score) == (8, True) and run.free_edits
    for child in history(workspace, run.run_id).candidates.values():
        assert regions.split(child.program.code).fixed == regions.split(program).fixed
