"""Hostile names, ideas, code, prints and errors, followed into every format that shows them."""

import csv
import json
import re
import unicodedata

import pandas as pd
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import dgs
from dgs.cli import execute
from dgs.cli.lineage import as_mermaid
from dgs_core.analysis.formats import to_csv
from dgs_core.report.plain import printable
from support.endpoint import ScriptedEndpoint, completion
from support.reports import chromium, opened
from support.runs import PRICES, SANDBOX, TASK
from support.studies import write_study

expect.set_options(timeout=90_000)
MARKUP = '</script></pre></title>"><img id=planted src=x onerror=alert(1)><!--'
CONTROLS = "\x1b[2J\x1b]0;title\x07\r\x9b\u202e\u2066\u200f\u2028"
HOSTILE = f"=1+1;@a {MARKUP} \\input{{x}} $^^5c% {CONTROLS} direction LR\nForged line"
# A file's name can hold no slash, and a model's no comma or equals sign.
TASK_NAME = "=a<img id=planted>\\input{x}\x1b[2J\u202e"
MODEL = "@<img>\\input{x}\x1b[2J\u202e"
TAIL = f"""
_instances = instances


def instances(split):
    return _instances(split) if split == "train" else {{{HOSTILE!a}: _instances(split)}}
"""


def script(index, body):
    said = ascii(HOSTILE + "\ud800")
    ending = f"raise ValueError({said})" if index % 3 == 1 else f"return weight - {index} * due"
    code = (
        f"def priority(now, duration, due, weight):\n    # {MARKUP} \u202e\n"
        f"    print({HOSTILE!a})\n    {ending}"
    )
    return completion(f"{{{HOSTILE}\ud800}}\n```python\n{code}\n```", model=HOSTILE)


def acts(text):
    """The characters that do something other than appear."""
    return {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl")} - {"\n", "\t"}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """It holds a study of one task and two methods."""
    folder = tmp_path_factory.mktemp("hostile")
    task = tmp_path_factory.mktemp("source") / f"{TASK_NAME}.py"
    task.write_text(f"{HOSTILE!a}\n" + TASK.partition("\n")[2] + TAIL)
    file = write_study(folder, task, methods=["iid", "h1"], seeds=1, budget=6)
    with ScriptedEndpoint(script) as endpoint:
        options = {"llm": MODEL, "base_url": endpoint.url, "set": PRICES, "engine": "inline"}
        dgs.study(file, workspace=folder, **options)
    return folder


@pytest.mark.parametrize("target", ["latest", "grid"])
def test_in_html(workspace, target):
    path = (
        dgs.report(target, workspace=workspace)
        if target == "latest"
        else workspace / "studies" / target / "report.html"
    )
    assert not acts(path.read_bytes().decode())
    with chromium() as browser, opened(browser, path) as page:
        expect(page.locator("#text")).to_contain_text(f"# {MARKUP} \\u202e")
        page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
        assert printable(TASK_NAME) in page.text_content("main")
        for tab in page.get_by_role("tab").all():
            tab.click()
            assert MARKUP in page.text_content("#text") or tab.text_content() == "Diff"
            assert not acts(page.text_content("main"))
        if target == "latest":
            page.locator("#failures a").click()
            expect(page.locator("#facts .bad")).to_contain_text(MARKUP)
        assert page.locator("#planted").count() == 0 and page.locator("script").count() == 1


@pytest.mark.parametrize("as_json", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize(
    "words", ["runs", "show latest", "lineage latest --full", "lineage latest 1", "report latest"]
)
def test_in_the_terminal(workspace, capfd, words, as_json):
    assert execute([*words.split(), *as_json, "--workspace", str(workspace)]) == 0
    out, err = capfd.readouterr()
    assert out and not acts(out + err)
    assert not re.search(r"^Forged line +-\d", out, re.MULTILINE)
    if as_json and words == "show latest":
        assert json.loads(out)["task"] == TASK_NAME


@pytest.mark.parametrize("as_json", [[], ["--json"]], ids=["text", "json"])
def test_in_an_error_of_the_task(tmp_path, capfd, as_json):
    (task := tmp_path / "task.py").write_text(f"raise ValueError({HOSTILE!a} + '\\ud800')")
    assert execute(["eval", str(task), *as_json]) == 2
    out, err = capfd.readouterr()
    assert "\\x1b[2J" in err and not acts(out + err)


@pytest.mark.parametrize("place", ["description", "test set"])
def test_a_lone_surrogate_in_a_task_stops_no_run(tmp_path, place):
    surrogate = ascii("a\ud800")
    source = {
        "description": f"{surrogate}\n{TASK}",
        "test set": TASK + TAIL.replace(ascii(HOSTILE), surrogate),
    }
    (task := tmp_path / "task.py").write_text(source[place])
    options = {"method": "iid", "engine": "inline", "sandbox": SANDBOX, "workspace": tmp_path}
    assert dgs.run(task, budget=1, **options).best.test_scores


def test_in_mermaid(workspace):
    ideas = ['"]; click n0 call alert()', "%%{init: {}}%% `**a**` fa:fa-x", "www.a.b"]
    ideas += ["go in direction LR", MARKUP[:40], CONTROLS, "$$b$$"]
    child = dgs.lineage("latest", 1, workspace=workspace)[-1]
    for idea in ideas:
        _, line = as_mermaid([replace(child, idea=idea)]).split("\n")
        label = re.fullmatch(r' +n0\["(.*)"\]', line)[1].split("<br>")[-1]
        assert re.fullmatch(r"([a-zA-Z\d .,()-]|#\d+;)+", label)
        assert "direction LR" not in label and "www." not in label
        shown = re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label)
        assert not acts(shown) and "$$" not in shown
        assert shown == idea or idea in (CONTROLS, "$$b$$")


def formulas_in(text):
    """As a spreadsheet reads it, which in many languages splits at semicolons."""
    lines = text.splitlines(keepends=True)
    fields = (f for sign in ",;\t" for row in csv.reader(lines, delimiter=sign) for f in row)
    return [field for field in fields if re.match(r"\s*([=+@]|-\D)", field)]


def test_in_csv(workspace):
    files = list(workspace.glob("studies/grid/analysis/*.csv"))
    assert len(files) >= 6
    for file in files:
        text = file.read_text()
        assert "input{x}" in text and not acts(text) and not formulas_in(text), file.name
    table = pd.DataFrame({"a": ["b;=1", "\t=1", "b\n@a", 'b;"=1', "-a"], "n": -1.5})
    assert not formulas_in(to_csv(table).encode().decode())


def test_in_the_csv_of_an_offline_study(workspace, tmp_path):
    (pool := tmp_path / "pool").mkdir()
    for number in range(8):
        body = "1 / 0" if number == 0 else f"weight / duration - {number / 50} * due"
        code = f"def priority(now, duration, due, weight):\n    return {body}\n"
        (pool / f"a;=1+{number}\x1b.py").write_text(code)
    (task := tmp_path / "task.py").write_text(TASK)
    options = {"encoder": "ngrams", "sandbox": SANDBOX, "engine": "inline", "workspace": tmp_path}
    result = dgs.gp_ucb(task, pool=[pool], starts=1, initial=3, reveals=1, **options)
    text = (tmp_path / result.folder / "pool.csv").read_text()
    assert "1+7" in text and not acts(text) and not formulas_in(text)


def test_in_latex(workspace):
    ours = {"begin", "end", "caption", "toprule", "midrule", "bottomrule"}
    signs = {"backslash", "asciitilde", "asciicircum", "less", "greater", "bar"}
    files = list(workspace.glob("studies/grid/analysis/*.tex"))
    assert len(files) >= 4
    for file in files:
        text = file.read_text()
        assert r"\textbackslash{}input\{x\}" in text and not acts(text)
        assert {*re.findall(r"\\([a-zA-Z]+)", text)} <= ours | {f"text{sign}" for sign in signs}
        assert not re.search(r"(?<!\\)[%$#^~_]", text)
