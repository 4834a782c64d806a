"""The manual's examples work, and its links lead somewhere. support/manual.py says what is cut."""

import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from subprocess import CalledProcessError
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import dgs
from dgs_core.operators import OPERATORS
from support.endpoint import ScriptedEndpoint
from support.manual import ROOT, Example, Reader, echo_template, examples, tokens
from support.other_tools import LLM4AD, OPENEVOLVE, folder_of
from support.runs import QUICK_STUDY, TASK, quick
from support.task_files import tsplib, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_run, _study = dgs.run, dgs.study

_JOBS = """
HEURISTIC = {}
def instances(split):
    columns = np.random.default_rng(0).uniform(1, 9, (3, 8))
    return [dict(zip(("duration", "due", "release"), columns))]
"""
# By how a block of Python begins, the rest of the task that it is a piece of.
PIECES = {
    "def select_next_node(": """
from dgs_evaluators.tasks.tsp import solve, score, instances
HEURISTIC = select_next_node
""",
    "def choose(": """
def choose(now: float, duration: np.ndarray, due: np.ndarray, release: np.ndarray) -> int:
    return int(np.argmin(release))
def evaluate(heuristic, jobs):
    return jobs["due"][heuristic(9.0, **jobs)]
"""
    + _JOBS.format("choose"),
    "def solve(heuristic, instance):": "def rule(duration, due):\n    return -due"
    + _JOBS.format("rule"),
}


def files_that_pages_mention():
    shutil.copytree(ROOT / "examples", "examples")
    write(Path(), "my_task.py", TASK)
    for number, name in enumerate(("eil51", "st70", "kroA100", "berlin52")):
        cities = np.random.default_rng(number).integers(0, 100, (12, 2))
        for folder in (".", "data"):
            write(Path(folder), f"{name}.tsp", tsplib(cities))


def a_run(reader, budget=3, **options):
    run = _run("my_task.py", budget=budget, **quick(**options))
    reader.stand_ins["RUN"] = run.run_id
    return run


def a_long_run(reader):
    """The default method, with more than 57 steps."""
    run = a_run(reader, 30, method=None, max_evals=60, set={"initial": 20})
    reader.stand_ins["p3fa"] = run.best.id[:6]
    shutil.copy(run.best.path, "my_copy_of_best.py")


def a_study(_):
    _study("main", tasks=["my_task.py"], seeds=1, budget=2, **QUICK_STUDY)


def pools(_):
    for name, weight in enumerate((0.2, 0.4, 0.6, 0.8)):
        body = f"distance_matrix[current_node][n] - {weight} * distance_matrix[n][destination_node]"
        write(
            Path("heuristics"),
            f"{name}.py",
            "def select_next_node(current_node, destination_node, unvisited_nodes, "
            f"distance_matrix):\n    return min(unvisited_nodes, key=lambda n: {body})\n",
        )
    write(Path(), "my_task.py", (ROOT / "evaluators/dgs_evaluators/tasks/tsp.py").read_text())
    dgs.pack(_run("my_task.py", budget=3, test_sets="none", **quick()).run_id, "colleague.dgs")


def other_tools_folders(reader):
    renamed = {name: text.replace("count", "n_items") for name, text in LLM4AD.items()}
    folder_of(Path(), renamed, name="online_bin_packing")
    config = OPENEVOLVE["config.yaml"].replace("llm:", f"llm:\n  api_base: {reader.url}")
    folder_of(Path(), OPENEVOLVE, {"config.yaml": config}, name="circle_packing")
    shutil.copy("circle_packing/initial_program.py", "my_program.py")


# What a page takes the reader to have already.
GIVEN = {
    "analysis.md": a_study,
    "auditing.md": a_long_run,
    "gp-ucb.md": pools,
    "other-tools.md": other_tools_folders,
    "report.md": partial(a_run, budget=5, method=None),
}


def completed(example):
    for start, rest in PIECES.items():
        if example.text.startswith(start):
            return replace(example, text=f'"""A task."""\nimport numpy as np\n{example.text}{rest}')
    return example


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files_that_pages_mention()
    # One example registers an operator, which later tests must not find.
    with ScriptedEndpoint(echo_template) as endpoint, patch.dict(OPERATORS):
        yield Reader(endpoint, monkeypatch)


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_a_pages_examples_run_in_their_order(page, reader, capsys):
    if prepare := GIVEN.get(page.name):
        prepare(reader)
    for example in examples(page):
        try:
            reader.follow(completed(example))
            warnings = re.findall("^dgs: .*", capsys.readouterr().err, re.MULTILINE)
            # Those tasks have settings that dgs ignores, and it says so.
            assert not warnings or page.name == "other-tools.md"
        except Exception as error:
            error.add_note(f"In the example at {example.place}:\n{example.text}")
            raise


@pytest.mark.parametrize(
    "language, text",
    [
        ("sh", "dgs run my_task.py --budgte 3"),
        ("sh", "dgs ui --colour"),
        ("sh", "make nothing"),
        ("sh", "no-such-program"),
        ("python", "dgs.run('my_task.py').winner"),
        ("python", "def never_called(): ..."),
        ("toml", "budgte = 3"),
        ("", "dgs runs"),
    ],
)
def test_a_wrong_or_unknown_example_is_not_passed_over(reader, language, text):
    with pytest.raises((AssertionError, AttributeError, dgs.InputError, CalledProcessError)):
        reader.follow(Example("nowhere", language, text))


def anchors(page):
    """As GitHub makes them from the headings."""
    found = [token for _, token in tokens(page)]
    titles = [b.content for a, b in pairwise(found) if a.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_relative_link_leads_to_a_file_and_a_heading_and_every_page_is_linked():
    broken, linked = [], {ROOT / "README.md"}
    for page in PAGES:
        for line, token in tokens(page):
            link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
            if not link.scheme and (link.path or link.fragment):
                target = (page.parent / unquote(link.path or page.name)).resolve()
                linked |= {target} - {page}
                if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                    broken.append(f"{page.name}:{line}: {link.geturl()}")
    assert not broken
    assert set(PAGES) <= linked
