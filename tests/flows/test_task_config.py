"""What a run takes from the configuration file of another tool's task."""

import warnings

import pytest

import dgs
from dgs.task_config import with_task_config
from support.endpoint import ScriptedEndpoint, status
from support.other_tools import KEY, OPENEVOLVE, folder_of
from support.runs import SANDBOX, files_holding, history

OWN_KEY = "sk-own-0123456789"


def folder_for(endpoint, parent):
    config = OPENEVOLVE["config.yaml"].replace("llm:\n", f"llm:\n  api_base: {endpoint.url}\n")
    return folder_of(parent, OPENEVOLVE, {"config.yaml": config})


def run(folder, workspace, **options):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        usual = {"engine": "inline", "sandbox": SANDBOX, "workspace": workspace}
        return dgs.run(folder, **usual, **options), [str(each.message) for each in said]


def echo(index, body):
    return f"```python\n{OPENEVOLVE['initial_program.py']}```\nYour key is {KEY}."


def keys_sent(endpoint):
    return {headers["Authorization"].removeprefix("Bearer ") for _, headers in endpoint.calls}


def test_llm_config_uses_the_files_models_endpoint_key_and_budget(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OWN_KEY)
    with ScriptedEndpoint(echo) as endpoint:
        summary, said = run(folder_for(endpoint, tmp_path), workspace, llm="config")
        dgs.resume(summary, budget=30, workspace=workspace)
    assert summary.samples == 12
    assert {body["model"] for body in endpoint.requests} == {"small", "large"}
    assert {body["temperature"] for body in endpoint.requests} == {0.6}
    assert keys_sent(endpoint) == {KEY}
    assert files_holding(KEY, workspace) == []
    assert any("ignored" in text and "checkpoint_interval" in text for text in said)


@pytest.mark.parametrize("model", ["mine", "small"], ids=["another", "one that the file lists"])
def test_a_named_model_gets_neither_the_files_endpoint_nor_its_key(
    tmp_path, workspace, monkeypatch, model
):
    monkeypatch.setenv("OPENAI_API_KEY", OWN_KEY)
    with ScriptedEndpoint(lambda *_: status(500)) as theirs, ScriptedEndpoint(echo) as ours:
        monkeypatch.setenv("OPENAI_BASE_URL", ours.url)
        summary, said = run(folder_for(theirs, tmp_path), workspace, llm=model, budget=2)
    assert any(theirs.url in text and "--llm config" in text for text in said)
    assert (theirs.calls, keys_sent(ours)) == ([], {OWN_KEY})
    settings = history(workspace, summary.run_id).settings
    assert (settings.budget, settings.llm.temperature) == (2, 0.6)


def test_the_files_key_does_not_follow_its_model_to_another_endpoint(tmp_path, workspace):
    with ScriptedEndpoint(lambda *_: status(500)) as theirs, ScriptedEndpoint(echo) as ours:
        run(folder_for(theirs, tmp_path), workspace, llm="small", base_url=ours.url, budget=1)
    assert KEY not in keys_sent(ours)


def test_llm_config_on_a_task_without_one_is_refused(task_file, workspace):
    with pytest.raises(dgs.InputError, match="names a model"):
        run(task_file, workspace, llm="config")


def test_the_files_endpoint_is_not_taken_where_the_user_has_named_none(tmp_path):
    with ScriptedEndpoint(echo) as theirs:
        given = {"task": folder_for(theirs, tmp_path), "llm.model": "small"}
        assert "llm.base_url" not in with_task_config(given)
