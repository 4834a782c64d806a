"""`dgs new`, and the task that it writes."""

import re
import shlex

import pytest

import dgs
from dgs_evaluators.loading import load_task
from support.cli import dgs_cli
from support.runs import SANDBOX, quick


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_that_new_suggests_passes_every_check(tmp_path):
    made = dgs_cli("new", "late jobs")
    suggested = shlex.split(made.out.splitlines()[1], comments=True)
    assert (made.status, suggested) == (0, ["dgs", "doctor", "late jobs.py"])
    assert "dgs run 'late jobs.py'" in (tmp_path / "late jobs.py").read_text()
    checked = dgs_cli(*suggested[1:], "--sandbox", SANDBOX, "--encoder", "ngrams", "--json")
    assert checked.status == 0
    assert {c["status"] for c in checked.json["checks"] if c["name"] != "sandbox"} == {"ok"}
    assert [path.name for path in tmp_path.iterdir()] == ["late jobs.py"]


def test_a_short_search_improves_on_the_new_tasks_seed(workspace):
    run = dgs.run(dgs.new("jobs"), workspace=workspace, **quick(budget=25, method=None))
    assert run.valid == 25
    assert run.best.score > run.seed_score
    assert run.best.test_scores["test"] > run.seed_test_scores["test"]


def test_the_optional_parts_work_once_their_comment_marks_are_removed(tmp_path):
    path = dgs.new("jobs")
    head, mark, optional = path.read_text().partition("# The rest is optional")
    path.write_text(head + mark + re.sub(r"(?m)^#   ", "", optional))
    (tmp_path / "week.csv").write_text("duration,due,weight\n4,5,1\n2,6,3\n3,4,2\n6,9,5\n")
    checkup = dgs.doctor(path, test=["week.csv"], sandbox=SANDBOX)
    assert checkup.ok and checkup.timeout == 10
    assert checkup["starts"].message.startswith("most_weight_per_hour scores")
    assert "FEATURES: due, weight_per_hour, slack." in checkup["generator"].message
    # By due time, the jobs end at 3, 7, 9 and 15.
    assert checkup.seed_test_scores == {"week": -(2 * 1 + 3 * 3 + 6 * 5)}


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("my-task", "my-task.py"),
        ("jobs.py", "jobs.py"),
        ("JOBS.PY", "JOBS.py"),
        ("v1.2", "v1.2.py"),
        ("test", "test.py"),
        ("größe ", "größe.py"),
        ("deep/er/jobs", "deep/er/jobs.py"),
        ("shop/", "shop/task.py"),
    ],
)
def test_an_odd_name_gives_a_task_that_loads(name, written, tmp_path):
    assert dgs.new(name) == tmp_path.resolve() / written
    assert len(load_task(written).train) == 30


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("tsp", "built-in task"),
        ("cvrp-aco.py", "built-in task"),
        ("random", "hide Python's module `random`"),
        ("sub/queue.py", "hide Python's module `queue`"),
        ("numpy", "hide Python's module `numpy`"),
        ("dgs", "hide Python's module `dgs`"),
        ("", "no name"),
        ("..", "no name"),
        (".py", "no name"),
        ("two\nlines", "no name"),
        ("x" * 300, "Cannot write"),
    ],
    ids=lambda text: text[:20],
)
def test_a_name_that_would_cause_trouble_is_refused(name, reason, tmp_path):
    with pytest.raises(dgs.InputError, match=reason):
        dgs.new(name)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_even_through_a_link(tmp_path):
    (tmp_path / "jobs.py").write_text("mine")
    (tmp_path / "link.py").symlink_to("elsewhere.py")
    for name in ("jobs", "link"):
        with pytest.raises(dgs.InputError, match="exists"):
            dgs.new(name)
    assert (tmp_path / "jobs.py").read_text() == "mine"
    assert not (tmp_path / "elsewhere.py").exists()
