"""A study's report: whole, partial and empty."""

import shutil

import pytest
from playwright.sync_api import expect

import dgs
from dgs_core.analysis import report as analysis
from dgs_core.analysis.formats import cells
from dgs_core.report import study as study_page
from support.endpoint import ScriptedEndpoint
from support.reports import chromium, opened, texts_of, words_of
from support.runs import history
from support.studies import PAID, cost_billed, write_study


@pytest.fixture(scope="module")
def finished(task_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    file = write_study(folder, task_file, methods=["iid", "reevo"], seeds=3)
    return dgs.study(file, engine="inline", workspace=folder / "workspace"), folder / "workspace"


@pytest.fixture
def copied(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "draw_all", lambda *_: {})
    return finished[0], shutil.copytree(finished[1], tmp_path / "copy")


def test_a_finished_study_has_its_report_with_every_cells_winner(finished):
    study, workspace = finished
    path = workspace / "studies" / "grid" / "report.html"
    assert "in reevo , its reflections" in words_of(path, "caveats")
    assert "not an LLM" in words_of(path) and "Partial" not in words_of(path)
    for cell in study.cells:
        code = " ".join(history(workspace, cell.run_id).best.program.code.split())
        assert cell.run_id in words_of(path, "cells") and code in words_of(path, "cells")
    assert "iid 3 9 " in words_of(path, "spend")


def test_its_tables_are_the_analysiss(copied):
    found = dgs.analyse("grid", workspace=copied[1])
    for name in ("ranks", "scores", "differences", "operators"):
        table = found.tables[name].drop(columns="task", errors="ignore")
        for row in cells(table.dropna(axis="columns", how="all"))[1:]:
            assert " ".join(row) in words_of(found.report, name)


def test_each_methods_best_cell_can_be_traced_in_a_browser(finished):
    study, workspace = finished
    best = max((c for c in study.cells if c.method == "reevo"), key=lambda c: c.run.best.score)
    with chromium() as browser, opened(browser, workspace / "studies/grid/report.html") as page:
        expect(page.locator("#facts")).to_contain_text("the winner", timeout=60_000)
        page.select_option("#cell", f"{best.task}, reevo, seed {best.seed}")
        expect(page.locator("#facts")).to_contain_text(best.run.best.id, timeout=60_000)
        page.fill("#sieve", "ReEvo finished")
        assert page.locator(".cell:visible").count() == 3
        widths = page.eval_on_selector_all("img.figure", "all => all.map(i => i.naturalWidth)")
        assert len(widths) == 3 and all(widths)


def test_the_number_of_lineages_is_bounded(copied, monkeypatch):
    study, workspace = copied
    monkeypatch.setattr(study_page, "MOST_LINEAGES", 1)
    path = dgs.report("grid", workspace=workspace)
    top = max(cell.run.best.score for cell in study.cells)
    assert path.read_text().count('class="lineage"') == 1
    assert {c.run.best.id for c in study.cells if c.run.best.score == top} & {*texts_of(path)}


@pytest.mark.parametrize("left", [0, 4])
def test_a_partial_study_says_so_and_writes_nothing_else(copied, left):
    study, workspace = copied
    shutil.rmtree(workspace / "studies" / "grid" / "analysis")
    for cell in study.cells[left:]:
        shutil.rmtree(workspace / "runs" / cell.run_id)
    path = dgs.report("Grid", workspace=workspace)
    assert f"Partial: {left} of 6 cells" in words_of(path, "caveats")
    assert words_of(path, "cells").count("It has not begun") == 6 - left
    assert bool(words_of(path, "ranks")) == bool(left)
    assert not (path.parent / "analysis").exists()


def test_a_failed_cell_is_named_at_the_top_and_its_calls_are_counted(task_file, tmp_path):
    file = write_study(tmp_path, task_file, methods=["iid"], seeds=1)
    with ScriptedEndpoint(lambda *_: "No code.") as endpoint, pytest.raises(dgs.StudyFailed):
        dgs.study(file, engine="inline", workspace=tmp_path, base_url=endpoint.url, **PAID)
    path = dgs.report("grid", workspace=tmp_path)
    assert "iid, seed 0. All 3 samples are spent. No program" in words_of(path, "caveats")
    assert f"3 {endpoint.billed_tokens:,} ${cost_billed(endpoint):.4f}" in words_of(path, "spend")
    assert "The reply held no program 3 (100.0%)" in words_of(path, "failures")


def test_a_cell_that_was_extended_is_shown_as_it_finished(copied):
    study, workspace = copied
    before = words_of(dgs.report("grid.toml", workspace=workspace), "cells")
    dgs.resume(study.cells[0].run_id, budget=6, engine="inline", workspace=workspace)
    assert words_of(dgs.report("grid", workspace=workspace), "cells") == before


def test_an_analysis_leaves_someone_elses_file_alone(copied):
    (mine := copied[1] / "studies" / "grid" / "report.html").write_text("Mine")
    with pytest.warns(UserWarning, match="is not a report by dgs"):
        assert dgs.analyse("grid", workspace=copied[1]).report is None
    assert mine.read_text() == "Mine"


def test_a_misspelt_name_is_looked_for_among_both_studies_and_runs(finished):
    with pytest.raises(dgs.InputError, match=r"Did you mean 'grid'.*No run has that name"):
        dgs.report("grud", workspace=finished[1])
