"""What a user meets who names no method."""

import subprocess
import sys
from unittest.mock import patch

import pytest

import dgs
from dgs.cli.display import LiveDisplay
from dgs_core.operators import OPERATORS, register_operator
from dgs_core.store.history import History
from dgs_core.store.journal import JournalReader
from dgs_core.store.workspace import Workspace
from support.reports import words_of
from support.runs import SANDBOX, history

INLINE = {"engine": "inline", "sandbox": SANDBOX}
FOR_THE_PAPERS = r"has no effect on dgs-plus.*--method dgs\b"


@pytest.fixture(scope="module")
def finished(task_file, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("default")
    options = {"budget": 12, "max_evals": 30, "set": {"initial": 10}}
    return dgs.run(task_file, workspace=workspace, **options, **INLINE), workspace


def study(folder, task_file, text, **options):
    (folder / "grid.toml").write_text(text)
    options |= {"tasks": [task_file], "budget": 2, "workspace": folder}
    with patch("dgs_core.analysis.report.draw_all", return_value={}):
        cells = dgs.study(folder / "grid.toml", **options, **INLINE).cells
    return [history(folder, cell.run_id).settings for cell in cells]


def test_checking_running_and_auditing_load_no_model_and_no_torch(task_file, tmp_path):
    script = f"""
import sys, dgs
assert dgs.doctor({str(task_file)!r}, sandbox={SANDBOX!r}).ok
run = dgs.run({str(task_file)!r}, budget=22, **{INLINE!r})
version = dgs.surrogate(run, 21)
assert version.acquisitions() == version.logged and dgs.replay(run).identical and dgs.lineage(run)
print(run.method, *sorted({{"torch", "transformers", "huggingface_hub"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["dgs-plus"]


@pytest.mark.parametrize("name", ["beta", "warmup", "full_update_every"])
def test_a_setting_of_the_papers_method_is_refused_with_the_way_to_it(finished, task_file, name):
    run, workspace = finished
    with pytest.raises(dgs.InputError, match=FOR_THE_PAPERS):
        dgs.doctor(task_file, set={name: 4})
    for command, first, options in [
        (dgs.run, task_file, {}),
        (dgs.resume, run, {}),
        (dgs.rerun, run, {"from_step": 3}),
    ]:
        with pytest.raises(dgs.InputError, match=FOR_THE_PAPERS):
            command(first, set={name: 4}, workspace=workspace, **options)


@pytest.mark.parametrize("text", ["beta = 4", "[variants.bold]\nbeta = 4"])
def test_a_study_refuses_a_setting_that_none_of_its_methods_reads(tmp_path, task_file, text):
    with pytest.raises(dgs.InputError, match=FOR_THE_PAPERS):
        study(tmp_path, task_file, text)


def test_a_studys_settings_win_over_the_methods_defaults(tmp_path, task_file):
    text = 'initial = 1\noperators = ["m2"]'
    [settings] = study(tmp_path, task_file, text, encoder="ngrams")
    assert (settings.method, settings.encoder) == ("dgs-plus", "ngrams")
    assert (settings.search.initial, settings.search.operators) == (1, ("m2",))


def test_a_variant_varies_the_studys_first_method(tmp_path, task_file):
    found = study(tmp_path, task_file, 'methods = ["eoh"]\n[variants.small]\npopulation = 2')
    assert [(s.method, s.search.population) for s in found] == [("eoh", 10), ("eoh", 2)]


@pytest.mark.parametrize("budget", [1, 5])
def test_a_budget_below_the_initial_samples_is_spent_in_full(task_file, workspace, budget):
    run = dgs.run(task_file, budget=budget, workspace=workspace, **INLINE)
    assert (run.status, run.samples) == ("finished", budget)


def test_a_cap_too_low_for_one_program_and_its_probe_is_refused(workspace):
    with pytest.raises(dgs.InputError, match="Give at least 2"):
        dgs.run("obp", max_evals=1, workspace=workspace, **INLINE)
    assert dgs.runs(workspace=workspace) == []


def test_a_registered_operator_is_used(task_file, workspace):
    with patch.dict(OPERATORS):
        register_operator("simplify", "Remove what does not help.", like="m2")
        own = {"initial": 2, "operators": ["simplify"]}
        run = dgs.run(task_file, budget=5, set=own, workspace=workspace, **INLINE)
    decided = history(workspace, run.run_id).decided.values()
    assert sum("Remove what does not help." in step.prompt for step in decided) == 3


def test_the_live_line_counts_edits_and_has_time_left_after_the_last_sample(finished):
    run, workspace = finished
    first, *entries = JournalReader(Workspace(workspace).find(run.run_id).journal).read()
    growing, display = History([first]), LiveDisplay()
    display.watch(growing)
    for entry in entries:
        growing.apply(entry)
        if len(growing.curve) == run.budget:
            break
    line = display._line().plain
    assert f"12/12  + {len(growing.candidates) - 12} free edit" in line and line.endswith(" left")


def test_the_report_lists_the_settings_that_are_not_the_methods_defaults(finished):
    said = words_of(dgs.report(finished[0], workspace=finished[1]))
    assert "method dgs-plus" in said and "search.initial 10" in said
    assert "search.operators" not in said
