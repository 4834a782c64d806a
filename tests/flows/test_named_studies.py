"""The paper's studies, the runs that they share, variants, and the analysis of real journals."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import dgs
from dgs.studies.design import Request, read_design
from dgs.studies.record import StudyFolder
from dgs_core.analysis import report
from dgs_core.analysis.optima import known_optima
from dgs_core.analysis.outcomes import TRAIN
from dgs_core.config import Settings
from dgs_core.stages import SCORE_ACTIONS
from dgs_core.store.workspace import Workspace
from support.cli import dgs_cli
from support.endpoint import ScriptedEndpoint
from support.runs import QUICK_STUDY, SANDBOX, SHORT, history, reply
from support.studies import PAID, answer, cost_billed, write_study


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a tiny study's time, and has tests of its own."""
    monkeypatch.setattr(report, "draw_all", lambda *_: {})


@pytest.fixture
def named(task_file, workspace, no_figures):
    def run(study, **options):
        usual = {"tasks": [task_file], "seeds": 1, "budget": 2, "workspace": workspace}
        options["set"] = SHORT | options.get("set", {})
        try:
            return dgs.study(study, **QUICK_STUDY | usual | options)
        except dgs.StudyFailed as failed:
            return failed.study

    return run


class Notes(dgs.StudyProgress):
    def __init__(self, endpoint):
        self.endpoint, self.said = endpoint, []

    def note(self, text):
        self.said.append((len(self.endpoint.billed), text))


def ids(summary):
    return {cell.method: cell.run_id for cell in summary.cells}


def test_the_operator_study_changes_nothing_but_s1():
    plain, wider = read_design(Request("operators", ".")).methods
    operators = (*plain.search.operators, "s1")
    assert wider == replace(plain, search=replace(plain.search, operators=operators))


def test_named_studies_pay_once_for_a_configuration(named, workspace):
    with ScriptedEndpoint(answer) as endpoint:
        paid = PAID | {"base_url": endpoint.url}
        controls = named("controls", **paid)
        spent = cost_billed(endpoint)
        ablations = named("ablations", **paid)
        assert len(endpoint.billed) == 2 * (9 + 7)
    assert ids(ablations)["dgs"] == ids(controls)["dgs"]
    assert ids(ablations)["dgs-no-beta"] == ids(controls)["h4"]
    assert ablations.status == "finished"
    assert ablations.cost_usd_at_most == pytest.approx(cost_billed(endpoint) - spent)
    # These are the runs that it mirrors, and so nests under its own parent.
    own = StudyFolder(Workspace(workspace), "ablations").read().run_ids
    assert [history(workspace, run).started.study for run in own] == [ablations.study_id] * 7


def test_a_borrower_keeps_its_results_when_the_owner_extends_the_run(named, workspace):
    first, second = named("operators"), named("operators", name="again")
    assert ids(first) == ids(second)
    before = dgs.analyse("again", workspace=workspace).tables
    assert ids(named("operators", budget=4)) == ids(first)
    after = dgs.analyse("again", workspace=workspace).tables
    assert all(after[name].equals(table) for name, table in before.items())
    assert [cell.run.samples for cell in named("operators", name="again").cells] == [2, 2]


def test_only_methods_with_surrogates_run_again_for_another_encoder(named):
    first, second = ids(named("main")), ids(named("main", encoder="modernbert"))
    assert [method for method in first if first[method] != second[method]] == ["dgs"]


def test_calls_are_stated_before_spending_and_curves_count_them_all(named, workspace):
    with ScriptedEndpoint(answer) as endpoint:
        notes = Notes(endpoint)
        summary = named("main", budget=6, base_url=endpoint.url, progress=notes, **PAID)
    calls, text = notes.said[0]
    assert calls == 0
    assert "up to 30 calls" in text
    assert "about 10 more" in text
    assert "for $" in text
    curves = dgs.analyse("main", workspace=workspace).tables["curves"]
    ends = curves.groupby(["method", "by"]).last()
    for cell in summary.cells:
        spent = {"samples": 6, "calls": cell.run.llm_calls, "cost": cell.run.cost_usd}
        assert ends["at"][cell.method].to_dict() == pytest.approx(spent)
        assert set(ends["mean"][cell.method]) == {cell.run.best.score}
    assert ends["at"]["mcts-ahd", "calls"] > 6


def test_a_capped_study_is_analysed_on_request_and_says_that_it_is_partial(named, workspace):
    with ScriptedEndpoint(answer) as endpoint:
        summary = named("controls", base_url=endpoint.url, max_tokens=3000, **PAID)
    finished = [cell.method for cell in summary.cells if cell.status == "finished"]
    assert 0 < len(finished) < 9
    assert summary.analysis is None
    analysis = dgs.analyse("controls", workspace=workspace)
    assert f"Partial: {len(finished)} of 9 cells" in analysis.note
    assert analysis.tables["scores"]["method"].unique().tolist() == finished


def test_forecasts_are_those_on_record_before_the_child(named, workspace):
    # From sample 8 on, the model only repeats its first reply.
    with ScriptedEndpoint(lambda index, _: reply(index if index < 7 else 0)) as endpoint:
        summary = named("operators", budget=8, base_url=endpoint.url, **PAID)
    stored = history(workspace, ids(summary)["dgs"])
    table = dgs.analyse("operators", workspace=workspace).tables["forecasts"]
    new, repeat = table[table["method"] == "dgs"].to_dict("records")
    step = SHORT["initial"] + SHORT["warmup"]
    assert (new["sample"], new["is_repeat"], repeat["is_repeat"]) == (step + 1, False, True)
    assert new["predicted"] == stored.result(SCORE_ACTIONS, step).chosen.predicted_score
    assert new["score"] == stored.committed[step].candidates[0].score


def test_the_knapsack_optimum_holds_for_the_standard_instances_alone():
    def optima(**options):
        (found,) = dgs.eval("kp", sandbox=SANDBOX, set=options)
        return known_optima(Settings("kp", "dgs"), {TRAIN: found.score})

    assert optima() == {TRAIN: 40.188994810}
    assert optima(**{"options.data_seed": 1}) == {}


def test_a_variant_wins_over_shared_settings_and_its_methods_own(tmp_path, task_file):
    file = write_study(tmp_path, task_file, methods=["bold", "dgs"], beta=0.25)
    tables = '[variants.few]\nmethod = "h4"\nbeta = 3\n[variants.bold]\nbeta = 2\n'
    file.write_text(file.read_text() + tables)
    design = read_design(Request(str(file), "."))
    assert design.labels == ("bold", "dgs", "few")
    found = [(method.method, method.surrogate.beta) for method in design.methods]
    assert found == [("dgs", 2), ("dgs", 0.25), ("h4", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants = 3", r"headed \[variants.LABEL\]"),
        ("[variants.eoh]", "cannot be labelled 'eoh'"),
        ('[variants."a/b"]', "cannot be labelled"),
        ("[variants.x]\nbudget = 9", "variant x: budget is the same for a whole study"),
        ("[variants.x]\nbeta = -1", "variant x: surrogate.beta cannot be"),
        ("[variants.x]\nbetta = 1", "variant x: Unknown setting"),
        ("[variants.x]\nmethod = 1", "variant x: method takes one name"),
        ('[variants.x]\nmethod = "x"', "Unknown method"),
    ],
)
def test_a_bad_variant_is_named(tmp_path, task_file, text, message):
    file = write_study(tmp_path, task_file)
    file.write_text(file.read_text() + text)
    with pytest.raises(dgs.InputError, match=message):
        read_design(Request(str(file), "."))


def test_a_mistyped_study_gets_the_choices(named, workspace):
    with pytest.raises(dgs.InputError, match="There are no studies"):
        dgs.analyse("main", workspace=workspace)
    with pytest.raises(dgs.InputError, match="ablations"):
        named("ablation")
    named("operators")
    with pytest.raises(dgs.InputError, match="operators"):
        dgs.analyse("main", workspace=workspace)


def test_the_command_line_runs_and_analyses_a_named_study(task_file, workspace):
    options = ["--seeds", "1", "--budget", "2", "--encoder", "ngrams", "--sandbox", SANDBOX]
    where = ["--workspace", str(workspace), "--json"]
    ran = dgs_cli(
        "study", "operators", "--tasks", task_file, *options, "--engine", "inline", *where
    )
    folder = Path(ran.json["analysis"])
    written = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert {"ranks.tex", "curves-samples.png", "raster.svg"} <= written.keys()
    assert "curves-calls.png" not in written
    again = dgs_cli("analyse", "operators", *where).json
    assert {name: (folder / name).read_bytes() for name in again["files"]} == written
