"""`import dgs` as a script uses it."""

import inspect
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import dgs
from dgs.cli.commands import COMMANDS
from dgs.cli.parser import command_parser
from dgs_core.configure import full_name
from support.endpoint import ScriptedEndpoint
from support.runs import QUICK, QUICK_STUDY, SANDBOX, TASK, paid, quick, reply
from support.task_files import write

# How a result is printed, and the modes of `schedule` that are functions of their own.
PRINTING = {"help", "json", "format", "full"}
OWN_FUNCTIONS = {"list": dgs.schedules, "remove": dgs.unschedule}
WITHOUT_A_WORKSPACE = {"eval", "new", "doctor", "completion"}

TYPED_SCRIPT = """
from collections.abc import Callable
from pathlib import Path
from typing import Any, assert_type

import dgs

def rule(x: float) -> float:
    return x

task = dgs.task(heuristic=rule, evaluate=lambda h, x: h(x), train=[1.0], starts=[rule, "a.py"])
run = dgs.run(task, budget=5, sandbox="local", llm={"a": 1.0})
assert_type(run, dgs.RunSummary)
assert run.best
assert_type(run.best.score, float)
assert_type(dgs.eval(task, Path("a.py"))[0].score, float | None)
assert_type(dgs.lineage(run)[0].code, str | None)
assert_type(dgs.load(run), Callable[..., Any])
assert_type(dgs.study("main", tasks=[task]).cells[0].run, dgs.RunSummary | None)
dgs.table(dgs.runs())

# Strict mypy reports a comment like these where there is no error to ignore.
dgs.run(task, budgte=5)  # type: ignore[call-arg]
dgs.run(task, sandbox="dokcer")  # type: ignore[arg-type]
dgs.table("latest")  # type: ignore[arg-type]
"""
# Checking every library that dgs imports would take a minute, and no type above is theirs.
MYPY_SETTINGS = """
[mypy]
strict = true
follow_imports = skip
follow_imports_for_stubs = true
[mypy-dgs,dgs.api.*,dgs.attending,dgs.studies.summary,dgs_core.*,msgspec.*]
follow_imports = silent
"""


@pytest.fixture(scope="module")
def bought(tmp_path_factory, task_file):
    """A run whose second reply holds no code, and whose third program raises."""
    script = {1: "I would rather not.", 2: reply(2, "1 / 0")}
    workspace = tmp_path_factory.mktemp("bought")
    with ScriptedEndpoint(lambda index, _: script.get(index) or reply(index)) as endpoint:
        return dgs.run(task_file, budget=8, workspace=workspace, **paid(endpoint)), workspace


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_its_function_with_every_option(command):
    name = command.replace("-", "_")
    parameters = inspect.signature(getattr(dgs, name)).parameters
    options = {action.dest for action in command_parser(command)._actions} - PRINTING
    options -= OWN_FUNCTIONS.keys() if command == "schedule" else set()
    options -= {"workspace"} if command in WITHOUT_A_WORKSPACE else set()

    assert name in dgs.__all__
    for option in options - parameters.keys():
        assert "settings" in parameters and full_name(option)


def test_importing_dgs_loads_no_heavy_library():
    loaded = set(python("-c", "import dgs, sys; print(*sys.modules)").stdout.split())
    assert "dgs.api.tables" in loaded
    assert not loaded & {"pandas", "numpy", "rich", "shtab", "IPython", "prefect", "torch"}


def test_a_users_script_type_checks_against_the_installed_package(tmp_path):
    write(tmp_path, "mypy.ini", MYPY_SETTINGS)
    checked = python("-m", "mypy", write(tmp_path, "script.py", TYPED_SCRIPT), cwd=tmp_path)
    assert checked.stdout.startswith("Success"), checked.stdout + checked.stderr


@pytest.mark.xdist_group("prefect")
def test_a_script_with_no_guard_may_be_its_own_task(tmp_path, served_workspace):
    options = QUICK | {"engine": None, "budget": 3, "workspace": str(served_workspace)}
    text = f"{TASK}\nimport dgs\nrun = dgs.run(__file__, **{options!r})\nprint(run.status)\n"
    script = write(tmp_path, "own_script.py", text)

    done = python(script, cwd=tmp_path)

    assert (done.stdout, done.stderr) == ("finished\n", "")
    assert dgs.eval(script, sandbox=SANDBOX)[0].valid
    assert [run.task for run in dgs.runs(workspace=served_workspace)].count("own_script") == 1


def test_a_script_runs_with_no_standard_output(tmp_path, task_file):
    code = f"import dgs; dgs.run({str(task_file)!r}, budget=3, **{QUICK!r})"
    done = python("-c", code, cwd=tmp_path, preexec_fn=lambda: os.close(1))
    assert done.stderr == ""
    assert dgs.replay("latest", workspace=tmp_path / "dgs-workspace").steps == 3


@pytest.mark.parametrize("progress, is_shown", [("None", True), ("dgs.Progress()", False)])
def test_a_script_in_a_terminal_shows_progress_unless_told_not_to(
    tmp_path, task_file, progress, is_shown
):
    code = f"import dgs; dgs.run({str(task_file)!r}, budget=3, progress={progress}, **{QUICK!r})"
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([sys.executable, "-c", code], stderr=terminal, cwd=tmp_path) as script:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
    assert script.returncode == 0
    assert b"Ctrl-C stops it" in shown if is_shown else shown == b""


def test_the_table_of_programs_adds_up_to_the_run(bought):
    run, workspace = bought
    programs = dgs.programs(run, workspace=workspace)

    assert list(programs.step) == list(range(8))
    assert tuple(programs.score.cummax().ffill()) == run.curve
    assert programs.failure.value_counts().to_dict() == run.failures != {}
    assert programs.tokens.sum() == run.tokens
    assert programs.cost_usd.sum() == pytest.approx(run.cost_usd)
    assert list(programs.predicted_score.notna()) == [False] * 6 + [True] * 2
    assert list(programs.code.isna()) == [step == 1 for step in range(8)]
    assert set(programs.parents.explode().dropna()) <= set(programs.id)

    lineage = dgs.table(dgs.lineage(run, workspace=workspace))
    assert list(lineage.columns) == list(programs.columns)
    assert lineage.id.iloc[-1] == run.best.id


def test_tables_of_runs_and_scores_hold_the_results(bought, task_file, tmp_path):
    run, workspace = bought
    [row] = dgs.table(dgs.runs(workspace=workspace)).itertuples()
    assert (row.score, row.test_score) == (run.best.score, run.best.test_scores["test"])
    assert (row.started, row.path) == (pd.Timestamp(run.started), run.best.path)
    assert dgs.table(dgs.runs(workspace=tmp_path)).score.empty

    broken = write(tmp_path, "broken.py", "def priority(now, duration, due, weight):\n    1 / 0")
    scores = dgs.table(dgs.eval(task_file, run.best.path, broken, sandbox=SANDBOX))
    assert scores.score[0] == run.best.score and np.isnan(scores.score[1])
    assert scores.failure[1] == "exception"

    with pytest.raises(dgs.InputError, match=r"use dgs.programs\(run\)"):
        dgs.table(run.run_id)


def test_the_table_of_an_offline_study_has_a_row_for_each_representation(bought, task_file):
    run, workspace = bought
    design = {"starts": 2, "initial": 2, "reveals": 1, "workspace": workspace}
    result = dgs.gp_ucb(task_file, run.run_id, **design, **QUICK_STUDY | {"set": None})
    finals = dgs.table(result).set_index("representation").final.to_dict()
    assert finals == result.table.iloc[-1].to_dict() != {}


def test_the_winner_loads_as_the_function_that_was_scored(bought):
    run, workspace = bought
    task = {}
    exec(TASK, task)
    winner = dgs.load(run, workspace=workspace)

    scores = [task["evaluate"](winner, instance) for instance in task["instances"]("train")]
    assert np.mean(scores) == pytest.approx(run.best.score)
    assert inspect.getsource(winner).strip() in dgs.code(run, workspace=workspace)
    assert "1 / 0" in dgs.code(run, 2, workspace=workspace)
    with pytest.raises(dgs.InputError, match="step 1 held no program"):
        dgs.load(run, 1, workspace=workspace)


def test_a_repr_does_not_grow_with_the_run(task_file, workspace):
    run = dgs.run(task_file, budget=40, workspace=workspace, **quick(method="hill-climb"))
    assert len(repr(run)) < 600 < len(repr(run.curve))
    assert run.run_id in repr(run) and repr(run.best.score) in repr(run)
