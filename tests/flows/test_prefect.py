import os
import signal
import stat
from pathlib import Path

import httpx
import psutil
import pytest

import dgs
from dgs.servers.local import LocalServer
from dgs.servers.prefect_server import local_prefect
from dgs_core.stages import STAGE_NAMES
from dgs_core.store.workspace import Workspace
from support.cli import dgs_cli, wait_for
from support.endpoint import MODEL, ScriptedEndpoint
from support.runs import QUICK_OPTIONS, course, history, paid, quick, reply
from support.servers import prefect_api, task_states

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture(scope="module")
def run(task_file, served_workspace):
    return dgs.run(task_file, budget=10, seed=71, workspace=served_workspace, **quick(engine=None))


def server_of(workspace):
    return LocalServer(Workspace(workspace).prefect)


def test_a_guided_step_is_six_tasks_and_its_lineage_links_to_them(run, served_workspace):
    states = task_states(served_workspace, run.run_id)
    assert [states[f"step 8 {stage}"] for stage in STAGE_NAMES[:5]] == ["Completed"] * 5
    assert len(states) == 6 * 2 + 4 * 6 + 2 and set(states.values()) <= {"Completed", "Cached"}
    links = dgs.lineage(run.run_id, 8, workspace=served_workspace)[-1].prefect
    names = [
        prefect_api(served_workspace, f"/task_runs/{url[-36:]}")["name"] for url in links.values()
    ]
    assert names == [f"step 8 {stage}" for stage in STAGE_NAMES]


def test_both_engines_give_the_same_run(run, task_file, served_workspace, workspace):
    inline = dgs.run(task_file, budget=10, seed=71, workspace=workspace, **quick())
    assert course(workspace, inline.run_id) == course(served_workspace, run.run_id)
    assert sorted(path.name for path in workspace.iterdir()) == ["blobs", "runs"]


def test_a_fork_recomputes_only_what_its_change_affects(run, served_workspace):
    fork = dgs.rerun(run.run_id, from_step=8, set={"beta": 2.001}, workspace=served_workspace)
    states = task_states(served_workspace, fork.run_id)
    assert not any(name.startswith("step 7") for name in states)
    assert [states[f"step 8 {stage}"] for stage in STAGE_NAMES] == [
        *("Cached", "Cached", "Cached", "Completed", "Cached", "Cached")
    ]


def test_kept_stages_show_as_cached_and_a_spoilt_cache_is_computed_again(run, served_workspace):
    for entry in Workspace(served_workspace).cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:40])
    fork = dgs.rerun(run.run_id, from_step=8, stage="evaluate", workspace=served_workspace)
    states = task_states(served_workspace, fork.run_id)
    assert [states[f"step 8 {stage}"] for stage in STAGE_NAMES] == ["Cached"] * 5 + ["Completed"]
    assert course(served_workspace, fork.run_id) == course(served_workspace, run.run_id)


def test_neither_a_paid_sample_nor_a_timeout_comes_from_the_cache(task_file, served_workspace):
    endless = reply(0).replace("    return", "    while True: pass\n    return")
    with ScriptedEndpoint(lambda index, body: endless if index < 2 else reply(0)) as endpoint:
        options = paid(endpoint, engine="prefect", timeout=0.3)
        run = dgs.run(
            task_file, budget=4, workspace=served_workspace, **options | {"set": {"initial": 4}}
        )
    states = task_states(served_workspace, run.run_id)
    assert len(endpoint.requests) == 4 and run.failures == {"timeout": 2}
    evaluations = [states[f"step {step} evaluate"] for step in range(4)]
    assert evaluations == ["Failed", "Failed", "Completed", "Cached"]


def test_the_server_is_on_loopback_behind_a_password_and_sends_no_analytics(run, served_workspace):
    server = server_of(served_workspace)
    listening = [c.laddr.ip for c in server.process().net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]
    assert httpx.post(f"{server.address().url}/api/flow_runs/filter").status_code == 401
    assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    assert prefect_api(served_workspace, "/admin/settings")["server"]["analytics_enabled"] is False


def test_the_servers_recorder_sleeps_between_flushes(run, served_workspace):
    services = prefect_api(served_workspace, "/admin/settings")["server"]["services"]
    assert int(services["task_run_recorder"]["flush_interval"]) > 0


def test_a_users_own_server_wins(run, task_file, served_workspace, workspace):
    address = server_of(served_workspace).address()
    env = {"PREFECT_API_URL": f"{address.url}/api", "MLFLOW_TRACKING_URI": "http://127.0.0.1:1"}
    command = "run", task_file, "--budget", 2, *QUICK_OPTIONS, "--workspace", workspace
    refused = dgs_cli(*command, env=env)
    assert refused.status == 1 and "401" in refused.err and dgs.runs(workspace=workspace) == []
    done = dgs_cli(*command, env=env | {"PREFECT_API_AUTH_STRING": address.login})
    assert done.status == 0 and "MLflow is not up to date" in done.err
    flow_run = history(workspace, "latest").openings[0].flow_run_id
    assert prefect_api(served_workspace, f"/flow_runs/{flow_run}")["state_name"] == "Completed"
    assert not Workspace(workspace).prefect.exists()


def test_a_killed_run_is_resumed_and_its_flow_run_marked_crashed(run, task_file, served_workspace):
    command = "run", task_file, "--budget", 10, "--seed", 71, *QUICK_OPTIONS
    env = {"PYTHONPATH": str(Path(__file__).parents[1]), "DGS_WORKSPACE": str(served_workspace)}
    killed = dgs_cli("generate", 7, "after", *command, module="support.killed_dgs", env=env)
    assert killed.status == -signal.SIGKILL
    resumed = dgs.resume("latest", workspace=served_workspace)
    assert course(served_workspace, resumed.run_id) == course(served_workspace, run.run_id)
    flow_runs = [opened.flow_run_id for opened in history(served_workspace, "latest").openings]
    states = [prefect_api(served_workspace, f"/flow_runs/{id}")["state_name"] for id in flow_runs]
    assert states == ["Crashed", "Completed"]


def test_a_search_outlives_its_server_and_the_next_one_starts_another(
    run, task_file, served_workspace
):
    server = server_of(served_workspace)
    doomed, address, refusals = server.process(), server.address(), []

    def script(index, body):
        if index == 1:
            refusals.append(dgs_cli("stop", "--workspace", served_workspace))
            os.kill(doomed.pid, signal.SIGKILL)
        return reply(index)

    with ScriptedEndpoint(script) as endpoint:
        done = dgs_cli(
            *("run", task_file, "--llm", MODEL, "--base-url", endpoint.url, "--budget", 4),
            *(*QUICK_OPTIONS, "--workspace", served_workspace, "--json"),
        )
        assert (done.status, done.json["samples"]) == (0, 4) and "incomplete" in done.err
        assert "ERROR" not in done.err
        assert dgs.resume("latest", budget=5, workspace=served_workspace).samples == 5
    assert len(endpoint.requests) == 5
    assert refusals[0].status == 1 and "is using the Prefect server" in refusals[0].err
    assert server.process() != doomed and server.address() == address


def test_the_server_stops_itself_once_idle(workspace, monkeypatch):
    monkeypatch.setenv("DGS_SERVER_IDLE_SECONDS", "0")
    server = server_of(workspace)
    with local_prefect(Workspace(workspace)), local_prefect(Workspace(workspace)):
        process = server.process()
        assert not server.stop(only_if_idle=True)
    wait_for(lambda: server.process() is None)
    assert not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_stop_stops_it_at_once(workspace):
    with local_prefect(Workspace(workspace)):
        pass
    assert dgs_cli("stop", "--json", "--workspace", workspace).json == {"stopped": ["Prefect"]}
    assert server_of(workspace).process() is None and dgs.stop(workspace=workspace) == []
