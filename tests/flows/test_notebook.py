"""`import dgs` in a real IPython kernel. The tests share the kernel, as a user's cells do."""

import re

import pytest

import dgs
from support.cli import dgs_cli
from support.notebook import error_of, notebook_in
from support.runs import QUICK_STUDY, SANDBOX, course

pytestmark = pytest.mark.xdist_group("prefect")

DATA = """
    from dataclasses import dataclass

    import numpy as np

    @dataclass
    class Shop:
        duration: np.ndarray
        weight: np.ndarray

    rng = np.random.default_rng(0)
    shops = [Shop(*rng.uniform(1, 9, (2, 12))) for _ in range(6)]
    SIGN = -1
"""
RULE = '''
    def priority(duration: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The job with the highest priority runs first."""
        return SIGN * duration
'''
COST = """
    def cost(heuristic, shop):
        order = np.argsort(-heuristic(shop.duration, shop.weight))
        return np.cumsum(shop.duration[order]) @ shop.weight[order]
"""
DEFINE = """
    shop = dgs.task(
        heuristic=priority, evaluate=cost, train=shops[:3], test=shops[3:], minimise=True
    )
    print(shop.path)
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, served_workspace):
    folder = tmp_path_factory.mktemp("notebook")
    with notebook_in(folder, DGS_WORKSPACE=str(served_workspace)) as opened:
        opened.run(f"import dgs\nQUICK = {QUICK_STUDY | {'set': {'initial': 3}}!r}")
        yield opened


@pytest.fixture
def notebook(kernel):
    for cell in (DATA, RULE, COST, DEFINE):
        kernel.run(cell)
    return kernel


def folder_of(notebook):
    return notebook.run(DEFINE).outputs[0].text.strip()


def test_a_task_from_cells_runs_under_prefect_twice_and_goes_on_in_another_process(
    notebook, served_workspace
):
    search = "run = dgs.run(shop, budget=5, **QUICK | {'engine': None})"
    for _ in range(2):
        # Neither Prefect nor anything else prints. The one output is the progress.
        [shown] = notebook.run(search).outputs
    run_id = notebook.value("run.run_id").strip("'")
    assert shown.data["text/plain"].startswith(f"Run {run_id}: 5/5  + 1 free edit  best -")
    assert notebook.value("run.best.score > run.seed_score") == "True"

    place = ("--workspace", served_workspace)
    resumed = dgs_cli("resume", run_id, "--budget", 6, "--engine", "inline", "--json", *place)
    assert (resumed.json["task"], resumed.json["samples"]) == ("priority", 6)
    assert dgs.replay(run_id, evaluate=True, workspace=served_workspace).identical


def test_progress_shows_while_it_runs_and_an_interrupted_run_resumes(notebook, served_workspace):
    notebook.interrupt_on(r"Searching [1-9]\d*/5000  best -\d")
    search = "dgs.run(shop, method='hill-climb', budget={}, **QUICK | {{'engine': {!r}}})"
    stopped = notebook.run(search.format(5000, "prefect"), may_fail=True)

    run_id = re.fullmatch(r"Interrupted: Run (\w+) was interrupted.", error_of(stopped))[1]
    budget = dgs.show(run_id, workspace=served_workspace).samples + 10
    notebook.run(f"dgs.resume({run_id!r}, budget={budget}, engine='inline')")
    whole = notebook.value(search.format(budget, "inline") + ".run_id").strip("'")
    assert course(served_workspace, run_id) == course(served_workspace, whole)


def test_running_the_cells_again_gives_the_same_task_and_an_edit_a_new_one(notebook):
    first = folder_of(notebook)
    for cell in (DATA, RULE, "unrelated = 1"):
        notebook.run(cell)
    assert folder_of(notebook) == first

    folders = {first}
    for edit in (RULE.replace("SIGN *", "2 * SIGN *"), "SIGN = 1", "shops[0].weight[0] = 2"):
        notebook.run(edit)
        folders.add(folder_of(notebook))
    assert len(folders) == 4


def test_an_error_names_its_cell_and_line_without_a_traceback(notebook):
    broken = notebook.run("# Edited\n" + COST.replace("\n    ", "\n").replace("cumsum", "cumsun"))
    notebook.run(DEFINE)
    failed = notebook.run(f"dgs.eval(shop, sandbox={SANDBOX!r})", may_fail=True)

    message = error_of(failed)
    assert message.startswith(f"InputError: Cell In[{broken.execution_count}], line 5: ")
    assert "cumsun" in message and "\n" not in message


def test_a_function_whose_source_the_kernel_dropped_is_refused(notebook):
    notebook.run("%%time\ndef cost(heuristic, shop):\n    return 0")
    assert "Python has kept no source for cost" in error_of(notebook.run(DEFINE, may_fail=True))


def test_results_fit_in_a_cell(notebook):
    notebook.run("run = dgs.run(shop, method='hill-climb', budget=60, **QUICK)")
    for result in ("run", "dgs.lineage(run)[-1]", f"dgs.eval(shop, sandbox={SANDBOX!r})"):
        assert len(notebook.value(result)) < 600
    assert "<table" in notebook.run("dgs.programs(run)").outputs[0].data["text/html"]


def test_a_study_of_a_task_from_cells_shows_its_progress(notebook):
    cell = notebook.run("""
        open("grid.toml", "w").write('methods = ["iid", "hill-climb"]')
        study = dgs.study("grid.toml", tasks=[shop], seeds=1, budget=4, **QUICK)
    """)
    assert "hill-climb" in cell.outputs[0].data["text/plain"]
    assert notebook.value("dgs.table(study).samples.tolist()") == "[4, 4]"


def test_a_schedule_is_served_until_the_kernel_is_interrupted(notebook):
    notebook.interrupt_on("Serving leap")
    serve = "dgs.schedule('controls', cron='0 0 29 2 *', name='leap', tasks=[shop], **settings)"
    cell = notebook.run(f"settings = QUICK | dict(engine=None)\n{serve}", may_fail=True)

    assert cell.outputs[-1].ename == "KeyboardInterrupt"
    assert notebook.value("[s.active for s in dgs.schedules() if s.name == 'leap']") == "[False]"
    notebook.run("dgs.unschedule('leap')")
