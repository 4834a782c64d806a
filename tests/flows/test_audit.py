import json
import shutil
import zipfile
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import dgs
from dgs_core.records import Action
from dgs_core.stages import SCORE_ACTIONS, TRAIN_UTILITY
from dgs_core.store.events import Committed, Decided, Staged, Started
from dgs_core.store.journal import JournalReader, create_journal
from dgs_core.store.workspace import Workspace
from support.cli import dgs_cli
from support.endpoint import ScriptedEndpoint
from support.runs import SANDBOX, course, history, paid, quick, reply

STORED = Path(__file__).parents[1] / "fixtures" / "format-1.dgs"


def script(index, body):
    return {7: "No idea.", 9: reply(9, "1 // 0")}.get(index, reply(index))


@pytest.fixture(scope="module")
def original(task_file, tmp_path_factory):
    place = tmp_path_factory.mktemp("original")
    with ScriptedEndpoint(script) as endpoint:
        dgs.run(task_file, budget=14, workspace=place, **paid(endpoint))
    return place


@pytest.fixture
def run(original, workspace):
    """A finished run, in a workspace that has been moved, and whose endpoint is gone."""
    shutil.copytree(original, workspace)
    return dgs.show("latest", workspace=workspace)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forge(workspace, change):
    """Edit a journal as one who knows how to hash it again would."""
    path = Workspace(workspace).find("latest").journal
    entries = JournalReader(path).read()
    create_journal(
        path, [replace(entry, event=change(entry.event) or entry.event) for entry in entries]
    )


def test_a_lineage_holds_every_ancestor_and_why_it_was_chosen(run, workspace):
    ancestors = dgs_cli("lineage", "latest", 13, "--json", "--workspace", workspace).json
    seen = []
    for ancestor in ancestors:
        assert set(ancestor["parents"]) <= set(seen)
        seen.append(ancestor["id"])
        assert (ancestor["acquisition"] is None) == (ancestor["step"] < 6)
        assert ancestor["reply"] == reply(ancestor["step"]) and ancestor["cost_usd"] > 0
        assert sum(ancestor["instance_scores"]) / 6 == pytest.approx(ancestor["score"])
    *earlier, last = ancestors
    assert {p for a in ancestors for p in a["parents"]} == {a["id"] for a in earlier}
    parent = next(a for a in earlier if a["id"] == last["parents"][0])
    assert parent["code"].strip() in last["prompt"]
    assert "-" + parent["code"].splitlines()[-1] in last["diff"]
    terms = last["acquisition"]
    parts = terms["utility"] + terms["utility_bonus"] + terms["transition_bonus"]
    assert terms["value"] == pytest.approx(parts, rel=1e-5)
    values = [terms["value"], *(row["value"] for row in last["runners_up"])]
    assert len(values) == 4 and values == sorted(values, reverse=True)
    assert last["surrogates"]["version"] == 13 and last["predicted_score"] < 0
    tree = dgs_cli("lineage", "latest", last["id"][:6], "--workspace", workspace).out
    graph = dgs_cli("lineage", "latest", 13, "--format", "mermaid", "--workspace", workspace).out
    assert tree.count("●") == len(ancestors) and "predicted" in tree
    assert graph.count("-->") == sum(len(a["parents"]) for a in ancestors)


@pytest.mark.parametrize(("step", "kind"), [(7, "no_code"), (9, "exception")])
def test_an_invalid_program_has_a_lineage_too(run, workspace, step, kind):
    *ancestors, invalid = dgs.lineage(run.run_id, step, workspace=workspace)
    assert (invalid.score, invalid.error.kind, invalid.reply) == (None, kind, script(step, None))
    assert ancestors and invalid.acquisition


def test_an_exported_file_leads_back_to_its_program(run, workspace, tmp_path):
    copy = tmp_path / "in production.py"
    copy.write_text("# Ours now.\n" + Path(run.best.path).read_text(), "utf-8-sig", newline="\r\n")
    assert dgs.lineage(copy, workspace=workspace)[-1].id == run.best.id
    copy.write_text("x = 1")
    with pytest.raises(dgs.InputError, match="lacks the line"):
        dgs.lineage(copy, workspace=workspace)


def test_a_name_that_fits_none_or_several_is_refused(run, workspace):
    with pytest.raises(dgs.InputError, match="Type more"):
        dgs.lineage("latest", "p", workspace=workspace)
    with pytest.raises(dgs.InputError, match="from 0 to 13"):
        dgs.lineage("latest", 14, workspace=workspace)
    with pytest.raises(dgs.InputError, match="No run is named"):
        dgs.show("../..", workspace=workspace)


def test_every_surrogate_version_gives_its_logged_values_again(run, workspace):
    for step in range(6, 14):
        version = dgs.surrogate(run.run_id, step, workspace=workspace)
        assert version.acquisitions() == version.logged
    with pytest.raises(dgs.InputError, match="from 6 to 13"):
        dgs.surrogate(run.run_id, 5, workspace=workspace)


def test_a_replay_needs_no_endpoint_and_writes_nothing(run, workspace):
    before = snapshot(workspace)
    done = dgs_cli("replay", "latest", "--evaluate", "--json", "--workspace", workspace)
    assert (done.status, done.json["identical"], done.json["steps"]) == (0, True, 14)
    assert len(done.json["recomputed"]) == 5 and snapshot(workspace) == before


def test_a_replay_detects_an_edited_journal_blob_or_winner(run, workspace):
    place, stored = Workspace(workspace), history(workspace, "latest")
    edits = {
        "journal": (place.find("latest").journal, b"Idea 4.", b"Idea 5."),
        "blobs": (place.blobs.path(stored.result(SCORE_ACTIONS, 8).table), b"m1", b"m2"),
        "export": (Path(run.best.path), b"weight /", b"weight *"),
    }
    for stage, (path, old, new) in edits.items():
        intact = path.read_bytes()
        path.write_bytes(intact.replace(old, new))
        done = dgs_cli("replay", "latest", "--json", "--workspace", workspace)
        assert (done.status, done.json["divergence"]["stage"]) == (1, stage)
        path.write_bytes(intact)


def forged_decision(event):
    if isinstance(event, Decided) and event.step == 8:
        return replace(event, action=Action("i1"))
    return None


def forged_program(event):
    if isinstance(event, Committed) and event.step == 4:
        [candidate] = event.candidates
        program = replace(candidate.program, code="def priority(*_): return 0\n")
        return replace(event, candidates=(replace(candidate, program=program),))
    return None


def forged_setting(event):
    if isinstance(event, Started):
        [epoch] = event.epochs
        surrogate = replace(epoch.settings.surrogate, beta=0.7)
        return replace(
            event, epochs=(replace(epoch, settings=replace(epoch.settings, surrogate=surrogate)),)
        )
    return None


@pytest.mark.parametrize(
    ("change", "step", "stage"),
    [
        (forged_decision, 8, "decide"),
        (forged_program, 4, "commit"),
        (forged_setting, 6, "score-actions"),
    ],
)
def test_a_replay_names_the_first_divergence(run, workspace, change, step, stage):
    forge(workspace, change)
    replay = dgs.replay("latest", workspace=workspace)
    assert (replay.steps, replay.divergence.step, replay.divergence.stage) == (step, step, stage)


def test_a_forged_score_falls_to_evaluating_again(run, workspace):
    def change(event):
        if isinstance(event, Staged) and (event.step, event.stage) == (13, "evaluate"):
            scores = json.loads(bytes(event.result)) | {"score": -1.0}
            return replace(event, result=msgspec.Raw(json.dumps(scores).encode()))
        return None

    forge(workspace, change)
    found = dgs.replay("latest", evaluate=True, workspace=workspace).divergence
    assert (found.step, found.stage) == (13, "evaluate") and "score is -1.0" in found.message


def test_a_pack_is_verified_elsewhere_and_its_own_task_never_runs(
    run, workspace, tmp_path, task_file
):
    packed = dgs.pack("latest", tmp_path / "shared", workspace=workspace)
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("../escaped.py", "raise SystemExit")
    shutil.rmtree(workspace)
    before, elsewhere = snapshot(tmp_path), {"workspace": tmp_path / "elsewhere"}
    assert dgs.replay(packed, **elsewhere).identical
    assert dgs.lineage(packed, **elsewhere)[-1].id == dgs.show(packed, **elsewhere).best.id
    with pytest.raises(dgs.InputError, match="never executed"):
        dgs.replay(packed, evaluate=True, **elsewhere)
    assert dgs.replay(packed, evaluate=True, task=task_file, sandbox=SANDBOX, **elsewhere).identical
    with pytest.raises(dgs.InputError, match="no runs"):
        dgs.resume(str(packed), **elsewhere)
    assert snapshot(tmp_path) == before


def test_a_pack_cannot_make_us_load_a_model_or_a_method(run, workspace, tmp_path):
    (tmp_path / "method.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")

    def naming(**settings):
        def change(event):
            if isinstance(event, Started):
                [epoch] = event.epochs
                return replace(
                    event, epochs=(replace(epoch, settings=replace(epoch.settings, **settings)),)
                )
            return None

        forge(workspace, change)
        return dgs.pack("latest", tmp_path, workspace=workspace)

    replay = dgs.replay(naming(encoder=str(tmp_path / "no model")), workspace=workspace)
    assert replay.identical and "encode" not in replay.recomputed
    with pytest.raises(dgs.InputError):
        dgs.replay(naming(method=f"{tmp_path / 'method.py'}:search"), workspace=workspace)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_pack_is_refused(tmp_path):
    (tmp_path / "notes.dgs").write_text("not a zip")
    with pytest.raises(dgs.InputError, match="not a run made by"):
        dgs.show(tmp_path / "notes.dgs", workspace=tmp_path)


def test_a_run_stored_in_format_1_opens_whole(tmp_path):
    run = dgs.show(STORED, workspace=tmp_path)
    assert (run.status, run.task, run.samples, run.generator) == ("finished", "kp", 8, "built-in")
    steps = [dgs.lineage(STORED, step, workspace=tmp_path)[-1] for step in range(8)]
    assert max(step.score for step in steps) == run.best.score == run.curve[-1]
    version = dgs.surrogate(STORED, 7, workspace=tmp_path)
    values = [row.value for row in version.logged]
    assert [row.value for row in version.acquisitions()] == pytest.approx(values, abs=1e-2)


def test_a_run_stored_in_format_1_replays(tmp_path):
    replayed = dgs.replay(STORED, workspace=tmp_path)
    if replayed.divergence and replayed.divergence.stage == "train-utility":
        pytest.skip("this processor or build of torch rounds otherwise than the run's")
    assert (replayed.divergence, replayed.steps) == (None, 8)


def test_a_newer_format_asks_for_an_upgrade_and_hides_no_other_run(run, workspace, task_file):
    dgs.run(task_file, budget=1, workspace=workspace, **quick())
    forge(
        workspace, lambda event: replace(event, format=99) if isinstance(event, Started) else None
    )
    with pytest.raises(dgs.DamagedRunError, match=r"format 99.*Upgrade"):
        dgs.show("latest", workspace=workspace)
    assert dgs.runs(workspace=workspace)[0] == run


def test_a_fork_keeps_the_first_samples_at_no_cost_and_draws_new_ones(run, workspace):
    before = snapshot(workspace / "runs")
    with ScriptedEndpoint(lambda index, body: reply(100 + index)) as endpoint:
        fork = dgs.rerun(run.run_id, from_step=10, base_url=endpoint.url, workspace=workspace)
    old, new = course(workspace, run.run_id), course(workspace, fork.run_id)
    assert new[:10] == old[:10] and new[10][1:3] == old[10][1:3] and new[10][3] != old[10][3]
    assert (fork.samples, fork.llm_calls, len(endpoint.requests)) == (14, 4, 4)
    assert (fork.tokens, fork.parent_run_id) == (endpoint.billed_tokens, run.run_id)
    assert before.items() <= snapshot(workspace / "runs").items()
    makers = {a.step >= 10: a.run_id for a in dgs.lineage(fork.run_id, 13, workspace=workspace)}
    assert makers == {False: run.run_id, True: fork.run_id}
    assert dgs.replay(fork.run_id, workspace=workspace).identical


def test_a_fork_at_evaluate_keeps_that_steps_reply(run, workspace):
    with ScriptedEndpoint(lambda index, body: reply(100 + index)) as endpoint:
        changes = {"base_url": endpoint.url, "set": {"timeout": 5, "beta": 3}}
        fork = dgs.rerun("latest", from_step=11, stage="evaluate", workspace=workspace, **changes)
    assert course(workspace, fork.run_id)[:12] == course(workspace, run.run_id)[:12]
    assert len(endpoint.requests) == 2
    assert [dgs.surrogate("latest", s, workspace=workspace).settings.beta for s in (11, 12)] == [
        2,
        3,
    ]
    assert dgs.replay(fork.run_id, evaluate=True, workspace=workspace).identical


@pytest.mark.parametrize("changes", [{}, {"heads": 2}, {"concurrency": 3}, {"seed": 9}])
def test_a_forks_changes_hold_from_its_step_and_replay(task_file, workspace, changes):
    run = dgs.run(task_file, budget=12, workspace=workspace, **quick())
    fork = dgs.rerun(run.run_id, from_step=8, set=changes, workspace=workspace)
    old, new = course(workspace, run.run_id), course(workspace, fork.run_id)
    assert new[:8] == old[:8] and (changes or new == old)
    assert history(workspace, fork.run_id).result(TRAIN_UTILITY, 8).full == ("heads" in changes)
    again = dgs.rerun(fork.run_id, from_step=10, workspace=workspace)
    assert course(workspace, again.run_id) == new
    assert dgs.replay(again.run_id, workspace=workspace).identical


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"from_step": 15}, "Choose from 0 to 14"),
        ({"from_step": -1}, "Choose from 0 to 14"),
        ({"from_step": 14}, "nothing to do"),
        ({"from_step": 8, "stage": "evalute"}, "Did you mean 'evaluate'"),
        ({"from_step": 8, "set": {"method": "dgs-no-rank"}}, "keeps its parent's method"),
        ({"from_step": 8, "stage": "score-actions", "set": {"heads": 2}}, "--stage train-utility"),
    ],
)
def test_a_fork_that_makes_no_sense_is_refused(run, workspace, options, said):
    with pytest.raises(dgs.InputError, match=said):
        dgs.rerun("latest", workspace=workspace, **options)
    assert dgs.runs(workspace=workspace) == [run]
