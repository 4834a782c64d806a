"""`dgs tune`, on a real sandbox."""

from pathlib import Path

import pytest

import dgs
from dgs.equipment import Bench
from dgs_core.errors import InputError
from support.cli import dgs_cli
from support.endpoint import MODEL, ScriptedEndpoint
from support.other_tools import INITIAL, OPENEVOLVE, folder_of
from support.runs import SANDBOX, course

MINE = """# Ratio rule, née WSPT
def priority(now, duration, due, weight):
    slack = due - now  # may be negative
    return weight / duration - 0.3 * slack
"""
# Its heuristic takes and returns text, which the built-in generator cannot write.
TEXT_TASK = '''"""Pad a word to the width that reads best."""


def pad(word: str) -> str:
    """Return the padded word."""
    return word


HEURISTIC = pad


def instances(split):
    return ["one", "three"]


def evaluate(heuristic, instance):
    return -abs(len(heuristic(instance)) - 30)
'''


def write(folder, text, name="mine.py"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def tune(task, file, workspace, **options):
    return dgs.tune(task, file, sandbox=SANDBOX, workspace=workspace, **options)


def score(task, file):
    return dgs.eval(task, file, sandbox=SANDBOX)[0].score


@pytest.fixture(scope="module")
def done(task_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    file = write(folder, MINE)
    return tune(task_file, file, folder / "w", max_evals=14), file, folder / "w"


def test_the_tuned_file_scores_as_reported_and_the_given_one_is_untouched(task_file, done):
    tuned, file, _ = done
    assert tuned.score > tuned.score_before == score(task_file, file)
    assert tuned.score == score(task_file, tuned.path)
    assert 13 < tuned.evaluations <= 14
    assert file.read_text(encoding="utf-8") == MINE
    written = Path(tuned.path).read_text(encoding="utf-8")
    assert "née WSPT" in written and "# may be negative" in written


def test_the_command_gives_the_same_result_as_json(task_file, done):
    tuned, file, workspace = done
    options = ["--max-evals", 14, "--sandbox", SANDBOX, "--workspace", workspace, "--json"]
    result = dgs_cli("tune", task_file, file, *options).json
    for key in ("score_before", "score", "evaluations"):
        assert result[key] == getattr(tuned, key)
    assert Path(result["path"]).is_file()


def test_its_run_replays_and_its_lineage_leads_back_to_the_given_file(done):
    tuned, _, workspace = done
    replayed = dgs_cli("replay", tuned.run.run_id, "--workspace", workspace)
    assert replayed.status == 0 and "Identical" in replayed.out
    lineage = dgs_cli("lineage", tuned.path, "--workspace", workspace).out
    assert "tune(p" in lineage and "start()" in lineage and "mine.py" in lineage


def test_nothing_credits_a_generator(done):
    tuned, _, workspace = done
    shown = dgs_cli("show", tuned.run.run_id, "--workspace", workspace).out
    for path in (tuned.path, tuned.run.report):
        shown += Path(path).read_text(encoding="utf-8")
    assert "built-in generator" not in shown and "--budget" not in shown


def test_a_resumed_run_goes_on_as_a_longer_one_would_have(task_file, done):
    tuned, file, workspace = done
    short = tune(task_file, file, workspace, max_evals=5)
    dgs.resume(short.run.run_id, max_evals=14, workspace=workspace)
    assert course(workspace, short.run.run_id) == course(workspace, tuned.run.run_id)


def test_a_fork_is_refused_a_model_that_it_would_never_ask(done):
    tuned, _, workspace = done
    with ScriptedEndpoint(None) as endpoint, pytest.raises(InputError, match="--llm has no effect"):
        dgs.rerun(tuned.run, from_step=1, llm=MODEL, base_url=endpoint.url, workspace=workspace)


@pytest.mark.parametrize("idle", [{"budget": 5}, {"max_tokens": 9}, {"llm.retries": 2}], ids=str)
def test_a_resume_or_fork_is_refused_what_only_a_generator_would_feel(done, idle):
    tuned, _, workspace = done
    with pytest.raises(InputError, match="has no effect on tuning"):
        dgs.resume(tuned.run, set=idle, workspace=workspace)
    with pytest.raises(InputError, match="has no effect on tuning"):
        dgs.rerun(tuned.run, from_step=1, set=idle, workspace=workspace)


@pytest.mark.parametrize("command", ["resume", "show"])
def test_the_winner_is_shown_against_the_given_file(done, command):
    tuned, _, workspace = done
    words = " ".join(dgs_cli(command, tuned.run.run_id, "--workspace", workspace).out.split())
    assert f"tuned before train {tuned.score:.6g} {tuned.score_before:.6g}" in words


def test_a_run_that_has_tried_every_version_says_so(tmp_path, workspace):
    task = write(tmp_path, TEXT_TASK, "padding.py")
    file = write(tmp_path, "def pad(word):\n    times = 2\n    return word[:times]\n")
    tuned = tune(task, file, workspace, max_evals=40, test_sets="none")
    assert tuned.evaluations < 39 and tuned.run.message == "Tuning ran out of versions to try."


def test_one_evaluation_is_not_called_evaluations(task_file, done):
    _, file, workspace = done
    options = ["--max-evals", 1, "--sandbox", SANDBOX, "--workspace", workspace]
    said = dgs_cli("tune", task_file, file, *options).out
    assert "0 versions in 1 evaluation. The one evaluation is spent." in said


def test_a_replay_packs_the_instances_once(done, monkeypatch):
    tuned, _, workspace = done
    made, make = [], Bench.evaluator
    monkeypatch.setattr(Bench, "evaluator", lambda *given: made.append(given) or make(*given))
    assert dgs.replay(tuned.run, evaluate=True, workspace=workspace).identical
    assert len(made) == 1


def test_a_search_cannot_take_the_method_without_a_file(task_file, workspace):
    with pytest.raises(InputError, match="dgs tune TASK FILE"):
        dgs.run(task_file, method="tune", budget=3, engine="inline", workspace=workspace)


def test_an_exported_file_is_tuned_further_under_one_header(task_file, done):
    tuned, _, workspace = done
    again = tune(task_file, tuned.path, workspace, max_evals=4, seed=1)
    assert again.score >= again.score_before == tuned.score
    assert Path(again.path).read_text(encoding="utf-8").count("# dgs run ") == 1


@pytest.mark.parametrize("max_evals", [1, 2.5])
def test_the_smallest_budgets_are_kept_to(task_file, done, max_evals):
    _, file, workspace = done
    tuned = tune(task_file, file, workspace, max_evals=max_evals, concurrency=4)
    assert tuned.evaluations == int(max_evals) and tuned.score >= tuned.score_before


def test_a_task_that_the_built_in_generator_cannot_write_for_is_tuned(tmp_path, workspace):
    task = write(tmp_path, TEXT_TASK, "padding.py")
    file = write(tmp_path, "def pad(word):\n    width = 20\n    return word.ljust(width)\n")
    tuned = tune(task, file, workspace, max_evals=10)
    assert tuned.score > tuned.score_before == -10


def test_another_tools_program_changes_only_inside_its_blocks(tmp_path, workspace):
    text = INITIAL.replace("height(3)", "0.5 * height(3)")
    task = folder_of(tmp_path, OPENEVOLVE, {"initial_program.py": text})
    tuned = tune(task, Path(task) / "initial_program.py", workspace, max_evals=6)
    assert tuned.score > tuned.score_before
    assert "0.5 * height(3)" in Path(tuned.path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MINE.replace("- now", "- nov"), {}, r"(?s)mine.py fails as it stands.*nov"),
        (MINE.replace("slack =", "slack = ="), {}, r"mine.py: Line 3"),
        (MINE.replace("def priority", "def other"), {}, "must define a function named `priority`"),
        (MINE.replace("0.3", "1"), {}, "mine.py has no number to tune"),
        (MINE, {"max_evals": 0.5}, "max_evals cannot be 0.5"),
        (MINE, {"set": {"budget": 5}}, "budget has no effect"),
    ],
    ids=["fails", "syntax", "name", "no number", "no evaluation", "idle setting"],
)
def test_what_cannot_be_tuned_is_told_why(task_file, tmp_path, workspace, text, options, message):
    with pytest.raises(InputError, match=message):
        tune(task_file, write(tmp_path, text), workspace, **options)
