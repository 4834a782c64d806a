"""A run's report in a real browser."""

import random
import re

import pytest
from msgspec import Raw, json
from playwright.sync_api import expect

import dgs
from dgs_core.records import Action, Candidate, Evaluation, Failure, Program, Reply
from dgs_core.store.events import Committed, Decided, Staged
from dgs_core.store.journal import Entry, JournalReader, create_journal
from dgs_core.store.workspace import Workspace
from support.endpoint import ScriptedEndpoint
from support.reports import chromium, opened
from support.runs import TASK, history, paid, quick, reply

expect.set_options(timeout=90_000)
DRAWN = (
    TASK.replace("def evaluate", "def solve")
    + """

def score(instance, solution):
    return solution


def draw(ax, instance, solution):
    ax.plot(instance[0])
"""
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (task := folder / "task.py").write_text(DRAWN)
    with ScriptedEndpoint(lambda n, _: reply(n, "1 / 0") if n == 7 else reply(n)) as endpoint:
        run = dgs.run(task, budget=12, workspace=folder, **paid(endpoint))
    return run, folder, dgs.report(run, workspace=folder)


def made_up(searched, folder, scores):
    """The report of a run with these scores, in which each program has a recent valid parent."""
    run, workspace, _ = searched
    started = next(JournalReader(Workspace(workspace).find(run.run_id).journal).read())
    events, valid, chance = [], ["seed"], random.Random(0)
    for step, score in enumerate(scores):
        action, text = Action("m1", (chance.choice(valid[-40:]),)), reply(step)
        failure = Failure("timeout", "Too slow.") if score is None else None
        evaluation = Evaluation(score, () if failure else (score,) * 6, failure)
        child = Candidate(f"p{step}x", step, action, 0, Program(text), evaluation, failure)
        answer = Raw(json.encode(Reply(text, "scripted")))
        events += [Decided(step, action, TASK), Staged(step, "generate", 0, answer, 1, False, None)]
        events.append(Committed(step, (child,)))
        valid += [] if failure else [child.id]
    entries = [started, *(Entry(0, event) for event in events)]
    create_journal(Workspace(folder).run_folder(run.run_id).journal, entries)
    return dgs.report(run, workspace=folder)


def expect_step(page, step):
    expect(page.locator("#facts h3")).to_contain_text(re.compile(rf"Step {step}\b"))


def test_a_click_shows_code_diff_prompt_and_why(browser, searched):
    run, workspace, path = searched
    program = dgs.lineage(run, 9, workspace=workspace)[-1]
    with opened(browser, path) as page:
        expect_step(page, run.best.step)
        page.fill("#find", "9")
        expect_step(page, 9)
        page.locator("#graph").scroll_into_view_if_needed()
        ring = page.locator("#graph .ring").first.bounding_box()
        page.fill("#find", "seed")
        expect(page.locator("#facts h3")).to_contain_text("Seed")
        page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
        expect_step(page, 9)
        for tab in ("code", "diff", "prompt", "reply"):
            page.get_by_role("tab", name=tab).click()
            assert page.text_content("#text") == getattr(program, tab)
        expect(page.locator("#facts")).to_contain_text("highest acquisition value")
        expect(page.locator("#facts tbody tr").first).to_contain_text(
            f"{program.acquisition.value:.4g}"
        )


def test_the_keyboard_walks_the_graph_and_its_tabs(browser, searched):
    run, workspace, path = searched
    stored = history(workspace, run.run_id)
    parent = stored.candidate(stored.committed[9].candidates[0].action.parents[0])
    children = [c for c in stored.candidates.values() if parent.id in c.action.parents and c.score]
    with opened(browser, path) as page:
        page.get_by_role("link", name="ZeroDivisionError").press("Enter")
        expect_step(page, 7)
        expect(page.locator("#graph")).to_be_focused()
        walk = [("ArrowLeft", 6), *(("ArrowRight", step) for step in (7, 8, 9))]
        walk += [("ArrowDown", parent.step), ("ArrowUp", max(children, key=lambda c: c.score).step)]
        for key, step in [*walk, ("Home", run.best.step)]:
            page.keyboard.press(key)
            expect_step(page, step)
        page.get_by_role("tab", name="Code").press("ArrowLeft")
        expect(page.get_by_role("tab", name="Reply", selected=True)).to_be_focused()


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (380, "dark")])
def test_every_part_is_drawn_and_fits_the_screen(browser, searched, tmp_path, width, scheme):
    screen = {"viewport": {"width": width, "height": 800}, "color_scheme": scheme}
    with opened(browser, searched[2], **screen) as page:
        for chart in ("progress", "graph", "usage", "forecasts"):
            operators = ", ".join(f"#{chart} path.c{colour}" for colour in range(1, 5))
            expect(page.locator(operators).first).to_be_attached()
        widths = page.eval_on_selector_all(".solutions img", "all => all.map(i => i.naturalWidth)")
        assert len(widths) == 2 and all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        page.screenshot(path=tmp_path / "report.png", full_page=True)


def test_the_download_is_the_winners_file(browser, searched):
    run, workspace, path = searched
    with opened(browser, path) as page, page.expect_download() as download:
        page.get_by_role("link", name="Download best.py").click()
        assert (
            download.value.path().read_bytes()
            == Workspace(workspace).find(run.run_id).winner.read_bytes()
        )


def test_the_policy_stops_a_script_that_got_into_the_page(browser, searched, tmp_path):
    planted = "<script>document.title = 'ran'</script></main>"
    (path := tmp_path / "edited.html").write_text(
        searched[2].read_text().replace("</main>", planted)
    )
    with (
        pytest.raises(AssertionError, match="Content Security Policy"),
        opened(browser, path) as page,
    ):
        expect_step(page, searched[0].best.step)
        assert page.title() != "ran"


@pytest.mark.parametrize(
    "scores", [[], [None] * 3, [0.0] * 3, [1.7e308, -1.7e308, 1e-320], [1, 1 + 1e-15]], ids=str
)
def test_odd_scores_break_no_chart(browser, searched, tmp_path, scores):
    with opened(browser, made_up(searched, tmp_path, scores)) as page:
        expect(page.locator("#progress svg")).to_be_attached()
        for shown in ("failed", "records", "ancestry", "family", "all"):
            page.select_option("#filter", shown)
            page.press("#graph", "ArrowUp")
            assert "NaN" not in page.inner_html("main")


def test_two_thousand_samples_stay_small_and_can_be_narrowed_down(browser, searched, tmp_path):
    chance = random.Random(1)
    scores = [None if step % 10 == 3 else step + 300 * chance.random() for step in range(2000)]
    path = made_up(searched, tmp_path, scores)
    ancestors = dgs.lineage("latest", workspace=tmp_path)
    assert path.stat().st_size < 1e6
    with opened(browser, path) as page:
        shown = page.locator("#shown")
        expect(shown).to_have_text(f"Showing {len(ancestors)} of 2,001.")
        expect_step(page, ancestors[-1].step)
        page.select_option("#filter", "failed")
        expect(shown).to_have_text("Showing 200 of 2,001.")
        page.fill("#find", "1234")
        expect(page.locator("#text")).to_contain_text("Idea 1234.")
        expect(shown).to_have_text("Showing 2,001 of 2,001.")
        assert page.locator("*").count() < 1000
        page.press("#graph", "+")
        expect(shown).to_have_text("Showing 1,001 of 2,001.")
        page.drag_and_drop(
            "#graph",
            "#graph",
            source_position={"x": 300, "y": 99},
            target_position={"x": 400, "y": 99},
        )
        assert 80 < int(shown.text_content().split()[1]) < 100


def test_every_operator_of_dgs_plus_has_a_colour_of_its_own(browser, task_file, tmp_path):
    run = dgs.run(
        task_file, **quick(method="dgs-plus", budget=16, max_evals=30), workspace=tmp_path
    )
    with opened(browser, dgs.report(run, workspace=tmp_path)) as page:
        marks = page.locator("b", has_text="●")
        expect(marks.first).to_be_visible()
        pairs = marks.evaluate_all(
            "all => all.map(b => [b.textContent, getComputedStyle(b).color])"
        )
    colours = dict(pairs)
    assert len(set(colours.values())) == len(colours) == 7  # with the seed
