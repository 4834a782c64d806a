import shutil
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

import dgs
from dgs.cli import execute
from dgs_core.offline.pool import Sources
from dgs_core.store.workspace import Workspace
from dgs_evaluators.loading import load_task
from dgs_mlflow.store import local_uri
from support.cli import dgs_cli
from support.endpoint import MODEL, ScriptedEndpoint
from support.runs import SANDBOX, TASK, paid, quick, reply
from support.servers import prefect_api

SMALL = {"starts": 2, "reveals": 3, "initial": 2, "encoder": "ngrams", "sandbox": SANDBOX}
SMALL_OPTIONS = [f"--{name}={value}" for name, value in SMALL.items()]


def program(slope):
    return (
        f"def priority(now, duration, due, weight):\n    return weight / duration - {slope} * due\n"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool é")
    for number in range(8):
        (path / f"p{number}.py").write_text(program(number**3 / 500))
    return path


def study(task, pool, workspace, **options):
    return dgs.gp_ucb(task, pool, workspace=workspace, **{"engine": "inline"} | SMALL | options)


def table(result, name):
    return pd.read_csv(Path(result.folder) / name)


def test_the_files_agree_with_eval_and_with_each_other(task_file, folder, workspace):
    result = study(task_file, folder, workspace, reveals=99)
    files = sorted(folder.iterdir())
    scores = {s.file: s.score for s in dgs.eval(task_file, *files, sandbox=SANDBOX)}
    assert dict(table(result, "pool.csv")[["source", "score"]].values) == pytest.approx(scores)
    assert result.pool.best_score == max(scores.values()) and result.design.reveals == 6
    assert list(result.table) == ["learned", "frozen", "behaviour", "random"]
    assert result.table.iloc[0].nunique() == 1 and (result.table.iloc[-1] == 0).all()
    choices = table(result, "choices.csv")
    best = choices.groupby(["representation", "start"]).score.cummax()
    regret = (result.pool.best_score - best).groupby(
        [choices.representation, choices.start, choices.reveal]
    )
    curves = regret.min().groupby(["reveal", "representation"]).mean().unstack()
    written = table(result, "regret.csv")
    assert all(written[name].tolist() == pytest.approx(curves[name].tolist()) for name in curves)
    assert (Path(result.folder) / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert "8 from files, writer unknown" in (Path(result.folder) / "regret.svg").read_text()
    assert [path.name for path in workspace.iterdir()] == ["gp-ucb"]


def test_a_program_is_scored_once_and_a_spoilt_cache_changes_nothing(task_file, folder, workspace):
    first, again = (study(task_file, folder, workspace) for _ in range(2))
    assert (first.pool.scores_from, again.pool.scores_from) == ({"new": 8}, {"cached": 8})
    for entry in (workspace / "gp-ucb" / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:9])
    mended = study(task_file, folder, workspace)
    assert mended.pool.scores_from == {"new": 8}
    assert first.study_id == again.study_id == mended.study_id
    assert first.regrets == again.regrets == mended.regrets


def test_the_scores_of_programs_never_revealed_change_no_choice(folder, workspace, tmp_path):
    task = tmp_path / "marked.py"
    task.write_text(TASK)
    options = {"starts": 1, "reveals": 1}
    before = study(task, folder, workspace, **options)
    programs = table(before, "pool.csv")
    hidden = programs[~programs.program.isin(table(before, "choices.csv").program)]
    slopes = [float(Path(file).read_text().split()[-3]) for file in hidden.source]
    bonus = f"1e6 * any(s in heuristic.__wrapped__.__code__.co_consts for s in {slopes})"
    task.write_text(TASK.replace("return -cost", f"return -cost + {bonus}"))
    after = study(task, folder, workspace, **options)
    assert after.pool.best_score > 9e5 > before.pool.best_score
    assert table(after, "choices.csv").program.equals(table(before, "choices.csv").program)


def test_bad_files_are_listed_and_copies_count_once(task_file, folder, workspace, tmp_path):
    pool = Path(shutil.copytree(folder, tmp_path / "pool"))
    copy = "# Train: -12.5\n'''Scores -12.5.'''\n" + program(0.0)
    (pool / "copy.PY").write_bytes(copy.replace("\n", " \r\n").encode("utf-8-sig"))
    (pool / "syntax.py").write_text("def priority(:")
    (pool / "raises.py").write_text(program("1 / 0"))
    (pool / "other.py").write_text("x = 1")
    (pool / "latin.py").write_bytes(b"# \xe9\n" + program(9).encode())
    (pool / "._p0.py").write_bytes(b"\x00\x05")
    (pool / "notes.txt").write_text("not a program")
    result = study(task_file, pool, workspace, starts=1)
    assert (result.pool.programs, result.pool.duplicates) == (8, 1)
    reasons = {Path(each.source).stem: each.error for each in result.pool.left_out}
    assert sorted(reasons) == ["latin", "other", "raises", "syntax"]
    assert "UTF-8" in reasons["latin"].message and "`priority`" in reasons["other"].message
    assert "ZeroDivisionError" in reasons["raises"].message and reasons["syntax"].kind == "syntax"
    assert table(result, "pool.csv").error.count() == 4


def test_a_runs_scores_are_reused_only_on_its_own_instances(task_file, workspace, tmp_path):
    run = dgs.run(task_file, budget=8, workspace=workspace, **quick(method="iid"))
    own = study(task_file, [run.run_id[:5], run.best.path], workspace, starts=1)
    count = own.pool.programs
    assert own.pool.scores_from == {"recorded": count} and own.pool.writers == {"built-in": count}
    assert own.pool.best_score == run.best.score and own.pool.duplicates == 9 - count
    other = tmp_path / "tardiness.py"
    other.write_text(TASK.replace("default_rng(0 if", "default_rng(5 if"))
    moved = study(other, dgs.pack(run.run_id, output=tmp_path, workspace=workspace), workspace)
    assert moved.pool.scores_from == {"new": count} and moved.pool.best_score != run.best.score


def test_only_the_built_in_generators_own_runs_are_trusted(task_file, folder, workspace, tmp_path):
    free = dgs.run(task_file, budget=1, workspace=workspace, **quick(method="iid")).run_id
    with ScriptedEndpoint(lambda number, _: reply(number) if number else "No.") as endpoint:
        bought = dgs.run(task_file, budget=6, workspace=workspace, **paid(endpoint, method="iid"))
    packed = dgs.pack(free, output=tmp_path, workspace=workspace)
    brief, place = load_task(str(task_file)).brief, Workspace(workspace)
    pools = [[free], [free, bought.run_id], [free, str(folder)], [str(packed)]]
    assert [Sources(names, brief, place).trusted for names in pools] == [True, False, False, False]
    result = study(task_file, bought.run_id, workspace, starts=1)
    assert result.written_by == f"5 by {MODEL}"
    assert [each.error.kind for each in result.pool.left_out] == ["no_code"]
    with pytest.raises(dgs.InputError, match="tsp needs `select_next_node`"):
        study("tsp", free, workspace)


def test_a_task_whose_calls_cannot_be_copied_goes_without_behaviour(folder, workspace, tmp_path):
    task = tmp_path / "lazy.py"
    task.write_text(TASK.replace("heuristic(now,", "heuristic((t for t in [now]),"))
    with pytest.warns(UserWarning, match="Behaviour is left out"):
        result = study(task, folder, workspace, starts=1)
    assert list(result.table) == ["learned", "frozen", "random"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "--pool"),
        (["--pool", "no/such"], "does not exist"),
        (["--pool", "heuristics"], "no folder, and no run"),
        (["--pool", "EMPTY"], "holds no .py files"),
        (["--pool", "POOL", "--starts", "0"], "from 1 to 1000"),
        (["--pool", "POOL", "--initial", "7"], "at least 9"),
        (["--pool", "POOL", "--encoder", "ngram"], "Did you mean 'ngrams'"),
        (["--pool", "POOL", "--set", "budget=3"], "no effect"),
        (["--pool", "POOL", "--engine", "dask"], "Unknown engine"),
    ],
)
def test_bad_input_is_refused_before_any_server_starts(
    task_file, folder, workspace, tmp_path, capsys, words, said
):
    words = [{"POOL": str(folder), "EMPTY": str(tmp_path)}.get(word, word) for word in words]
    common = ["gp-ucb", str(task_file), "--sandbox", SANDBOX, "--workspace", str(workspace)]
    assert execute([*common, *words]) == 2
    assert said in capsys.readouterr().err and not workspace.exists()


@pytest.mark.xdist_group("prefect")
def test_the_command_is_a_flow_of_cached_tasks_tracked_in_mlflow(
    task_file, folder, served_workspace, workspace
):
    place = ["--workspace", served_workspace, "--json"]
    done = dgs_cli("gp-ucb", task_file, "--pool", folder, *SMALL_OPTIONS, *place)
    assert done.status == 0 and "dgs:" not in done.err
    again = study(task_file, folder, served_workspace, engine="prefect")
    assert again.study_id == done.json["study_id"] == study(task_file, folder, workspace).study_id
    assert study(task_file, folder, served_workspace).pool.scores_from == {"cached": 8}

    client = MlflowClient(local_uri(Workspace(served_workspace)))
    experiment = client.get_experiment_by_name("dgs").experiment_id
    [run] = client.search_runs([experiment], f"tags.`dgs.gp_ucb` = '{again.study_id}'")
    assert run.info.status == "FINISHED" and run.data.params["starts"] == "2"
    for name, curve in again.table.items():
        history = client.get_metric_history(run.info.run_id, f"regret/{name}")
        assert sorted((m.step, m.value) for m in history) == list(curve.items())
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == set(again.files)

    flow_run = {"flow_runs": {"id": {"any_": [run.data.tags["dgs.prefect_flow_run"]]}}}
    tasks = prefect_api(served_workspace, "/task_runs/filter", flow_run)
    assert [task["state_name"] for task in tasks] == ["Cached"] * (8 + 8 + 3 * 2)


@pytest.mark.xdist_group("prefect")
def test_a_failure_of_mlflow_only_warns(task_file, folder, served_workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://store")
    with pytest.warns(UserWarning, match="MLflow lacks this study"):
        result = study(task_file, folder, served_workspace, engine="prefect", starts=1)
    assert len(table(result, "regret.csv")) == 4
