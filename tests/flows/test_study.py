"""Studies in line: which runs the cells get, the caps, and what a failure takes with it."""

import json
import shutil
import signal
from statistics import fmean

import pytest

import dgs
from support.cli import dgs_cli, finish, start_dgs, wait_for
from support.endpoint import MODEL, ScriptedEndpoint, hang, raw_json, status
from support.runs import course, files_holding, history, quick, reply
from support.studies import PAID, answer, cost_billed, write_study


@pytest.fixture
def study(tmp_path, task_file, workspace):
    file = write_study(tmp_path, task_file)

    def run(**options):
        try:
            return dgs.study(file, workspace=workspace, engine="inline", **options)
        except dgs.StudyFailed as failed:
            return failed.study

    run.file = file
    return run


def ids(summary):
    return [cell.run_id for cell in summary.cells]


def statuses(summary):
    return [cell.status for cell in summary.cells]


def journals(workspace):
    return {path: path.read_bytes() for path in workspace.glob("runs/*/journal.jsonl")}


def test_each_cell_equals_the_same_run_made_alone(tmp_path, task_file, workspace):
    file = write_study(tmp_path, task_file, methods=["dgs", "dgs-no-beta"], seeds=[3, 5], budget=8)
    summary = dgs.study(file, workspace=workspace, engine="inline")
    assert len(set(ids(summary))) == 4
    for cell in summary.cells:
        options = quick(method=cell.method, seed=cell.seed, budget=8, workspace=workspace)
        assert course(workspace, cell.run_id) == course(
            workspace, dgs.run(task_file, **options).run_id
        )
        assert cell.run.study == summary.study_id
    for mean in summary.means:
        scores = [cell.run.best.score for cell in summary.cells if cell.method == mean.method]
        assert (mean.score, mean.seeds) == (fmean(scores), 2)


def test_a_program_that_two_runs_share_is_scored_once(tmp_path, task_file, workspace):
    file = write_study(tmp_path, task_file, methods=["iid", "h1"], seeds=1, budget=5)
    summary = dgs.study(file, workspace=workspace, engine="inline")
    stored = [history(workspace, run_id) for run_id in ids(summary)]
    cached = [[run.staged[step, "evaluate", 0].cached for step in range(5)] for run in stored]
    assert cached == [[False] * 5, [True] * 3 + [False] * 2]
    assert [cell.run.evaluations for cell in summary.cells] == [5, 5]


def test_running_again_adds_only_the_new_seeds(study, workspace):
    first = study()
    before = journals(workspace)
    assert study() == first
    assert ids(study(seeds=3))[:2] == ids(first)
    after = journals(workspace)
    assert len(after) == 3
    assert before.items() <= after.items()


def test_a_larger_budget_extends_a_run_and_a_smaller_one_gets_its_own(study):
    first = study()
    longer, shorter = study(budget=5), study(budget=2)
    assert ids(longer) == ids(first)
    assert [cell.run.samples for cell in (*longer.cells, *shorter.cells)] == [5, 5, 2, 2]
    assert ids(study(budget=5)) == ids(longer)
    assert ids(study(budget=4)) == ids(shorter)


@pytest.mark.parametrize("change", [{"beta": 0.3}, {"max_evals": 2}, {"test_sets": "none"}])
def test_a_changed_setting_never_reuses_a_run(study, change):
    first = study()
    changed = study(**change)
    assert changed.status == "finished"
    assert not set(ids(changed)) & set(ids(first))
    assert ids(study()) == ids(first)


def test_a_changed_task_never_reuses_a_run_but_a_moved_one_does(study, tmp_path, workspace):
    first = study()
    moved = tmp_path / "moved"
    moved.mkdir()
    for name in ("grid.toml", "tardiness.py"):
        shutil.copy(tmp_path / name, moved)
    assert ids(dgs.study(moved / "grid.toml", workspace=workspace)) == ids(first)
    task = tmp_path / "tardiness.py"
    task.write_text(task.read_text().replace("return -cost", "return -2 * cost"))
    assert study().means[0].score == 2 * first.means[0].score


def test_a_changed_method_of_ones_own_never_reuses_a_run(tmp_path, task_file, workspace):
    file = write_study(tmp_path, task_file, methods=["Own.py:method"], seeds=1)
    source = (
        "from dgs_core.records import Action\n"
        "from dgs_core.search.context import Proposal\n"
        "def method(context):\n"
        "    while True:\n"
        "        yield Proposal(Action({}))\n"
    )
    found = []
    for action in ("'i1'", "'i1'", "'m1', ('seed',)"):
        (tmp_path / "Own.py").write_text(source.format(action))
        found += ids(dgs.study(file, workspace=workspace, engine="inline"))
    assert found[0] == found[1] != found[2]


def test_identical_configurations_run_once(tmp_path, task_file, workspace):
    file = write_study(tmp_path, task_file, methods=["dgs", "dgs-no-beta"], seeds=[1, 1])
    same = dgs.study(file, beta=0, workspace=workspace, engine="inline")
    assert [cell.method for cell in same.cells] == ["dgs", "dgs-no-beta"]
    assert len(set(ids(same))) == len(journals(workspace)) == 1
    # A shared setting must not undo an ablation.
    apart = dgs.study(file, beta=2, workspace=workspace, engine="inline")
    assert ids(apart)[0] != ids(apart)[1] == ids(same)[1]


def test_two_workspaces_never_share_a_run_id(study, tmp_path):
    other = dgs.study(study.file, workspace=tmp_path / "other", engine="inline")
    assert not set(ids(study())) & set(ids(other))


@pytest.mark.parametrize(("cap", "amount"), [("max_tokens", 3500), ("max_cost", 0.005)])
def test_the_cap_is_a_total_and_raising_it_goes_on(study, cap, amount):
    with ScriptedEndpoint(answer) as endpoint:
        options = PAID | {"base_url": endpoint.url, "seeds": 5, "budget": 4}

        def billed():
            return endpoint.billed_tokens if cap == "max_tokens" else cost_billed(endpoint)

        for _ in range(2):
            cut = study(**options, **{cap: amount})
            assert amount / 3 < billed() <= amount
            assert cut.status == "stopped"
            assert statuses(cut)[0] == "finished"
            assert statuses(cut).count("capped") == 1
            assert statuses(cut)[-1] == "pending"
            assert cut.means[0].seeds == statuses(cut).count("finished")
        whole = study(**options, **{cap: amount * 20})
        assert (whole.status, ids(whole)) == ("finished", ids(cut))
        assert len(endpoint.billed) == 5 * 4
        assert whole.tokens_at_most == endpoint.billed_tokens
        assert whole.cost_usd_at_most == pytest.approx(cost_billed(endpoint))


def test_runs_under_earlier_settings_still_count_against_the_cap(study):
    with ScriptedEndpoint(answer) as endpoint:
        options = PAID | {"base_url": endpoint.url}
        cap = study(**options).tokens_at_most + 100
        changed = study(**options, temperature=0.5, max_tokens=cap)
        assert statuses(changed) == ["capped", "pending"]
        assert len(endpoint.billed) == 2 * 3


def test_a_cost_cap_is_refused_after_calls_at_an_unknown_price(study):
    with ScriptedEndpoint(answer) as endpoint:
        study(llm=MODEL, base_url=endpoint.url, seeds=1)
        with pytest.raises(dgs.InputError, match="unknown price"):
            study(**PAID, base_url=endpoint.url, max_cost=1)


def test_one_failed_cell_does_not_lose_the_others(study):
    with ScriptedEndpoint(lambda i, _: status(400) if i == 1 else reply(i)) as endpoint:
        options = PAID | {"base_url": endpoint.url, "seeds": 3}
        first = study(**options)
        assert (first.status, statuses(first)) == ("failed", ["failed", "finished", "finished"])
        assert "HTTP 400" in first.cells[0].message
        assert study(**options).status == "finished"
        assert len(endpoint.billed) == 3 * 3


def test_no_quota_is_met_three_times_and_a_wrong_key_never(study):
    no_quota = status(429, "You exceeded your current quota.", code="insufficient_quota")
    with ScriptedEndpoint(lambda *_: no_quota) as endpoint:
        summary = study(**PAID, base_url=endpoint.url, seeds=200)
        assert len(endpoint.requests) == statuses(summary).count("failed") == 3
        assert "quota" in summary.message
        endpoint.models = raw_json({"error": {"message": "Bad key."}}, 401)
        with pytest.raises(dgs.DgsError, match="rejected the key"):
            study(**PAID, base_url=endpoint.url, seeds=200)
        assert len(endpoint.requests) == 3


def test_a_model_that_writes_no_programs_is_given_up_on(study):
    with ScriptedEndpoint(lambda *_: "No.") as endpoint:
        summary = study(**PAID, base_url=endpoint.url, seeds=200, budget=1)
        assert len(endpoint.requests) == statuses(summary).count("failed") == 10


def test_the_forecast_comes_before_the_first_call_and_no_secret_is_stored(study, workspace):
    with ScriptedEndpoint(answer) as endpoint:
        notes = []

        class Noting(dgs.StudyProgress):
            def note(self, text):
                notes.append((len(endpoint.requests), text))

        url = f"{endpoint.url}?key=hunter2secret"
        assert study(**PAID, base_url=url, max_cost=1, progress=Noting()).status == "finished"
    assert notes[0][0] == 0
    assert "up to 6 calls" in notes[0][1]
    assert "The cap is $1.00" in notes[0][1]
    assert files_holding("hunter2secret", workspace) == []


@pytest.mark.parametrize(("how", "exit_status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_study_goes_on_and_keeps_its_cap(study, workspace, how, exit_status):
    with ScriptedEndpoint(lambda i, _: hang() if i == 4 else reply(i)) as endpoint:
        options = ["--llm", MODEL, "--base-url", endpoint.url, "--workspace", workspace]
        process = start_dgs("study", study.file, "--engine", "inline", "--json", *options)
        wait_for(lambda: len(endpoint.requests) == 5)
        with pytest.raises(dgs.DgsError, match="running in another process"):
            study(llm=MODEL, base_url=endpoint.url)
        process.send_signal(how)
        stopped = finish(process)
        assert stopped.status == exit_status
        if how == signal.SIGINT:
            assert [cell["status"] for cell in stopped.json["cells"]] == ["finished", "stopped"]
        # The call that was never answered may have been billed in full.
        options = {"llm": MODEL, "base_url": endpoint.url}
        assert study(**options, max_tokens=endpoint.billed_tokens + 4096).status == "stopped"
        assert len(endpoint.requests) == 5
        assert study(**options).status == "finished"
        assert len(endpoint.billed) == 2 * 3


def test_the_command_prints_a_labelled_table_or_one_document(study, workspace):
    command = ["study", study.file, "--engine", "inline", "--workspace", workspace]
    text = dgs_cli(*command, "--seeds", "4,2", "--budget", "2")
    document = dgs_cli(*command, "--seeds", "4,2", "--set", "budget=2", "--json").json
    assert text.status == 0
    assert "the built-in generator" in text.out
    assert f"tardiness  {document['means'][0]['score']:.6g} (2)" in text.out
    assert [(c["seed"], c["run"]["samples"]) for c in document["cells"]] == [(4, 2), (2, 2)]


def test_a_record_of_another_format_is_refused(study, workspace):
    summary = study()
    path = workspace / "studies" / "grid" / "study.json"
    record = json.loads(path.read_text())
    assert [cell["run_id"] for cell in record["cells"]] == ids(summary)
    path.write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(dgs.DamagedRunError, match="format 2"):
        study()
