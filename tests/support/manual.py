"""Follows the examples of a page as a reader would, in one folder, at a fraction of the cost."""

import ast
import inspect
import linecache
import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from markdown_it import MarkdownIt

import dgs
from dgs.cli.commands import COMMANDS
from dgs.cli.parser import parse
from dgs_core.config import DEFAULT_METHOD
from dgs_core.store.workspace import Workspace
from dgs_core.summary import run_name
from dgs_evaluators.loading import BUILT_IN_TASKS
from support.runs import SANDBOX

ROOT = Path(__file__).parents[2]
SAMPLES = 5

# The lines that are not run, and why. A dgs command among them is still parsed.
NOT_RUN = {
    r"make ": "it installs, tests or benchmarks; the target must exist",
    r"(pip install|git clone|source \.venv/|python3? -m venv) ?": ".ci/wheel.sh installs dgs",
    r"(docker compose|dask|ollama|vllm) ": "it starts another program's server",
    r"export (PREFECT|MLFLOW|POSTGRES|OPENAI)": "it names a server of the reader's own",
    r"dgs .*--dask ": "it needs that cluster; test_dask.py has one",
    r"dgs schedule \S+ --cron|dgs schedule --remove": "it serves for ever; see test_schedule.py",
    r"dgs ui\b": "it starts two servers; test_pages.py opens them",
}
_COSTLY = ("run", "resume", "rerun", "eval", "study", "gp-ucb", "doctor")
_MARKDOWN = MarkdownIt("commonmark").enable("table")
_FILE_NAME = re.compile(r"# ([\w/.-]+\.(?:py|toml))\n")
_ASSIGNMENTS = re.compile(r"^([A-Z_]+=\S+ +)+")


@dataclass(frozen=True)
class Example:
    place: str
    language: str
    text: str


def tokens(page):
    """Each with the number of its line."""
    line = 0
    for token in _MARKDOWN.parse(page.read_text()):
        line = token.map[0] + 1 if token.map else line
        yield from ((line, each) for each in (token, *(token.children or ())))


def examples(page):
    """The page's blocks of code, and the providers' commands that stand in a table."""
    for line, token in tokens(page):
        if token.type in ("fence", "code_block"):
            yield Example(f"{page.name}:{line}", token.info, token.content)
        elif token.type == "code_inline" and re.search(r"dgs run \S+ --llm \S", token.content):
            yield Example(f"{page.name}:{line}", "sh", token.content)


def echo_template(_, body):
    """A valid reply for any task: the last program that the prompt shows."""
    shown = re.findall(r"```python\n.*?```", body["messages"][-1]["content"], re.DOTALL)
    return "{As before.}\n" + (shown[-1] if shown else "")


class Reader:
    """
    Attributes:
        stand_ins: By a word that the page leaves to the reader, such as RUN, what is typed.
        names: The globals that its Python blocks share.
    """

    def __init__(self, endpoint, monkeypatch):
        self.stand_ins = {}
        self.names = {"__name__": "__main__", "dgs": dgs}
        self.url = endpoint.url
        self._task = ""
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        monkeypatch.setattr(socket.socket, "connect", _only_to(endpoint.url))
        for command in _COSTLY:
            name = command.replace("-", "_")
            monkeypatch.setattr(dgs, name, _at_small_cost(command, getattr(dgs, name)))

    def follow(self, example):
        # Whatever provider an example names, the scripted endpoint answers.
        text = re.sub(r"https?://[^\s\"']+", self.url, example.text)
        for word, typed in self.stand_ins.items():
            text = re.sub(rf"\b{word}\b", typed, text)
        if named := _FILE_NAME.match(text):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(text)
        match example.language:
            case "sh":
                for line in text.replace("\\\n", " ").splitlines():
                    self.type(line)
            case "python" if named:
                compile(text, example.place, "exec")  # a command further down uses it
            case "python":
                self._python(text, example.place)
            case "toml":
                Path("example.toml").write_text(text)
                is_study = "tasks" in tomllib.loads(text)
                self.type(f"dgs {'study' if is_study else 'run tsp --config'} example.toml")
            case "text":
                pass  # what a command prints
            case other:
                raise AssertionError(f"Nothing here runs a block marked {other!r}.")

    def type(self, line):
        words = shlex.split(_ASSIGNMENTS.sub("", line), comments=True)
        if not words:
            return
        typed = " ".join(words)
        is_run = not any(re.match(pattern, typed) for pattern in NOT_RUN)
        if words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        if words[0] == "dgs" and not {">", "|", "&&"} & set(words):
            command, arguments = parse(words[1:])
            if is_run:
                output = COMMANDS[command](**cheaper(command, arguments))
                assert output.status == 0, output.text
        elif is_run:
            assert not re.search(r"dgs (run|study|resume|rerun|gp-ucb)", typed), "at full cost"
            subprocess.run(["bash", "-euc", line], check=True, timeout=120)

    def _python(self, text, place):
        is_a_task = re.search(r"^HEURISTIC\b", text, re.MULTILINE)
        if is_a_task or _only_defines(text):
            assert is_a_task or self._task, "Nothing would call this. Complete it in test_docs.py."
            replaced = "del evaluate\n" if "def solve" in text else ""
            self._task = text if is_a_task else f"{self._task}\n{replaced}{text}"
            Path("example_task.py").write_text(self._task)
            self.type("dgs run example_task.py")
        else:
            linecache.cache[place] = (len(text), None, text.splitlines(keepends=True), place)
            exec(compile(text, place, "exec"), self.names)


def _only_defines(text):
    """Such a block adds parts to the task that the page showed before."""
    statements = (node for node in ast.parse(text).body if not isinstance(node, ast.FunctionDef))
    return not any(isinstance(node, ast.Call) for each in statements for node in ast.walk(each))


def cheaper(command, arguments):
    """A few samples, with no download, container or server."""
    savings = {"encoder": "ngrams", "engine": "inline", "sandbox": SANDBOX}
    if command not in _COSTLY:
        return arguments | ({"sandbox": SANDBOX} if arguments.get("evaluate") else {})
    if command in ("run", "doctor") and arguments.get("method") in (None, DEFAULT_METHOD):
        del savings["encoder"]  # its own needs no download
    accepted = inspect.signature(getattr(dgs, command.replace("-", "_"))).parameters
    savings = {k: v for k, v in savings.items() if k in accepted or command == "study"}
    if command == "run":
        savings["budget"] = SAMPLES
        if arguments["task"] in BUILT_IN_TASKS and not arguments.get("test"):
            savings["test_sets"] = "none"
    elif command == "resume":
        savings["budget"] = dgs.show(arguments["run"]).samples + 1
    elif command == "rerun":
        kept = Workspace().find(run_name(arguments["run"])).history()
        savings["budget"] = kept.samples_before(arguments["from_step"]) + 1
    elif command == "study":
        savings |= {"budget": 2, "seeds": 1, "tasks": ["my_task.py"]}
    elif command == "gp-ucb":
        savings |= {"starts": 2, "initial": 2, "reveals": 1}
    return arguments | savings


def _at_small_cost(command, function):
    first = next(iter(inspect.signature(function).parameters))

    @wraps(function)
    def cheap(*args, **kwargs):
        options = cheaper(command, dict(zip([first], args, strict=False)) | kwargs)
        if args:
            del options[first]
        return function(*args, **options)

    return cheap


def _only_to(url):
    connect = socket.socket.connect

    def guarded(self, address):
        is_allowed = self.family == socket.AF_UNIX or f"//{address[0]}:{address[1]}/" in url
        assert is_allowed, f"An example tried to reach {address}."
        return connect(self, address)

    return guarded
