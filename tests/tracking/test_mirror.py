import csv
import json
import shutil
import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import pytest

import dgs
from dgs_core.acquisitions import from_csv
from dgs_core.stages import TRAIN_UTILITY
from dgs_core.store.workspace import Workspace
from support.cli import wait_for
from support.endpoint import ScriptedEndpoint
from support.relay import Relay
from support.runs import history, paid, quick, reply
from support.servers import mlflow_run


def curve(client, run):
    metrics = client.get_metric_history(run.info.run_id, "best_score")
    return tuple(metric.value for metric in sorted(metrics, key=lambda metric: metric.step))


def artifacts(run):
    return Path(unquote(urlsplit(run.info.artifact_uri).path))


def test_an_inline_run_is_mirrored_whole_once_and_can_be_rebuilt(task_file, workspace):
    run = dgs.run(task_file, budget=8, workspace=workspace, **quick())
    dgs.mirror(workspace=workspace)
    shutil.rmtree(Workspace(workspace).tracking)
    assert dgs.mirror(workspace=workspace) == [run.run_id]
    client, mirrored = mlflow_run(workspace, run.run_id)
    # As if the mirror had died before it could note how far it was.
    client.delete_tag(mirrored.info.run_id, "dgs.mirrored_entries")
    run = dgs.resume(run.run_id, budget=11, workspace=workspace)
    dgs.mirror(run.run_id[:5], workspace=workspace)

    client, mirrored = mlflow_run(workspace, run.run_id)
    assert curve(client, mirrored) == run.curve and mirrored.info.status == "FINISHED"
    assert mirrored.data.params["surrogate.beta"] == "2.0"
    assert mirrored.data.metrics["test/test"] == run.best.test_scores["test"]
    root, stored = artifacts(mirrored), history(workspace, run.run_id)
    for step in range(11):
        folder, known = (
            root / f"steps/{step:04d}",
            dgs.lineage("latest", step, workspace=workspace)[-1],
        )
        assert known.mlflow == folder.as_uri()
        texts = [(folder / name).read_text() for name in ("prompt.txt", "reply.txt", "program.py")]
        assert texts == [known.prompt, known.reply, known.code]
        assert (folder / "representation.safetensors").exists() == (step in (6, 9))
        if step >= 6:
            table = from_csv((folder / "acquisition.csv").read_bytes())
            assert table == dgs.surrogate("latest", step, workspace=workspace).logged
            blob = Workspace(workspace).blobs.path(stored.result(TRAIN_UTILITY, step).utility)
            assert (folder / "utility.safetensors").samefile(blob)

    def ancestors(folder):
        facts = json.loads((root / folder / "step.json").read_text())
        return {facts["id"]}.union(*map(ancestors, facts["parents"].values()))

    rows = list(csv.DictReader((root / "best-lineage.csv").read_text().splitlines()))
    expected = {ancestor.id for ancestor in dgs.lineage("latest", workspace=workspace)}
    assert ancestors(rows[-1]["folder"]) == {row["program"] for row in rows} == expected


@pytest.mark.xdist_group("prefect")
def test_a_search_goes_on_through_an_outage_and_the_mirror_catches_up(
    task_file, served_workspace, monkeypatch
):
    page = dgs.ui(workspace=served_workspace).mlflow
    assert httpx.get(f"{page.url}/api/2.0/mlflow/experiments/search").status_code == 401
    user, password = page.login.split(":")

    def mirrored_steps():
        try:
            return len(
                curve(*mlflow_run(served_workspace, history(served_workspace, "latest").run_id))
            )
        except ValueError:
            return 0

    def script(index, body):
        if index == 2:
            wait_for(lambda: mirrored_steps() == 2)
            line.cut()
        if index == 5:
            wait_for(lambda: line.refused)
            line.is_cut = False
        return reply(index)

    server = "127.0.0.1", urlsplit(page.url).port
    with (
        Relay(lambda: socket.create_connection(server)) as line,
        ScriptedEndpoint(script) as endpoint,
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{line.address}")
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        run = dgs.run(
            task_file, budget=8, workspace=served_workspace, **paid(endpoint, engine=None)
        )
    client, mirrored = mlflow_run(served_workspace, run.run_id)
    assert curve(client, mirrored) == run.curve
    assert len(list(artifacts(mirrored).glob("steps/*/reply.txt"))) == 8
