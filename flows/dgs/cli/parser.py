"""Commands and their options. Values are checked where the Python API checks them."""

import argparse
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from dgs_core.config import DEFAULT_METHOD
from dgs_core.errors import InputError, unknown_name

_FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FILE"}
_RUN = "a run's id, a unique prefix of it, or `latest`"

_ARGUMENTS: dict[str, dict[str, Any]] = {
    "task": {"help": "tsp, kp, obp, asp, cvrp-aco, or a task's file or folder"},
    "run": {"help": _RUN},
    "runs": {"nargs": "*", "metavar": "run", "help": f"{_RUN}; by default, all runs"},
    "files": {"nargs": "*", "metavar": "file", "help": "heuristics; by default, the task's seed"},
    "heuristic": {"metavar": "FILE", "help": "your heuristic; it is left as it is"},
    "program": {"nargs": "?", "help": "an id, a prefix or a step's number; by default, the best"},
    "file": {"metavar": "NAME|FILE", "help": "main, controls, ablations, operators or a TOML file"},
    "name": {"help": "NAME writes NAME.py, and NAME/ writes NAME/task.py"},
    "target": {"metavar": "RUN|STUDY", "help": f"a study's name, or {_RUN}"},
    "shell": {"choices": ["bash", "zsh", "fish"]},
    "study": {"help": "its name in the workspace"},
    "--tasks": {**_FILES, "metavar": "TASK", "help": "in place of the study's, as in tsp,obp"},
    "--name": {"help": "of the study; by default, the one in the file, or the file's own"},
    "--seeds": {"metavar": "N|A,B", "help": "a count, or a list"},
    "--cron": {"metavar": "EXPR", "help": "when to fire, such as '0 3 * * *'"},
    "--timezone": {"default": "UTC", "help": "of --cron, such as Europe/Paris (default UTC)"},
    "--list": {"action": "store_true", "help": "list the schedules"},
    "--remove": {"metavar": "NAME", "help": "remove a schedule"},
    "--method": {
        "help": f"{DEFAULT_METHOD} (default), dgs (the paper's), funsearch, eoh, reevo, mcts-ahd, "
        "and more in the docs"
    },
    "--llm": {
        "metavar": "MODEL",
        "help": "one, or a=0.8,b=0.2; without it, the built-in generator",
    },
    "--base-url": {"metavar": "URL", "help": "an OpenAI-compatible endpoint, or OPENAI_BASE_URL"},
    "--budget": {"metavar": "N", "help": "samples in all (default 200)"},
    "--max-evals": {"metavar": "N", "help": "cap on evaluations"},
    "--max-tokens": {"metavar": "N", "help": "cap on the LLM's tokens"},
    "--max-cost": {"metavar": "USD", "help": "cap on the LLM's cost"},
    "--encoder": {
        "help": "auto (default of dgs-plus), modernbert (of the others), ngrams, behaviour, or a "
        "Hugging Face model or its folder"
    },
    "--sandbox": {"help": "auto (default), docker, local or none"},
    "--timeout": {"metavar": "SECONDS", "help": "a program's CPU time on the training set"},
    "--train": {**_FILES, "help": "your own training instances"},
    "--test": {**_FILES, "help": "your own test instances"},
    "--test-sets": {"metavar": "WHICH", "help": "default, full or none"},
    "--seed": {"metavar": "N", "help": "of the search's random choices (default 0)"},
    "--concurrency": {"metavar": "W", "help": "steps in flight (default 1)"},
    "--config": {"metavar": "FILE.toml", "help": "settings; other options win over them"},
    "--set": {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE", "help": "any setting"},
    "--engine": {"help": "prefect (default, tracked in MLflow) or inline (no servers)"},
    "--dask": {"metavar": "ADDRESS", "help": "the scheduler of a Dask cluster to work on"},
    "--split": {"default": "train", "help": "train (default) or test"},
    "--instances": {**_FILES, "help": "instance files, in place of a split"},
    "--from-step": {"type": int, "required": True, "metavar": "K", "help": "steps to keep"},
    "--stage": {"help": "also keep step K's stages before this one, such as evaluate"},
    "--format": {"choices": ["tree", "mermaid"], "default": "tree"},
    "--full": {"action": "store_true", "help": "every ancestor's prompt, reply, diff and links"},
    "--evaluate": {"action": "store_true", "help": "run the programs again too"},
    "--task": {"metavar": "FILE", "help": "where the run's task file is now"},
    "--output": {"metavar": "FILE", "help": "where to write it"},
    "--pool": {**_FILES, "metavar": "SOURCE", "required": True, "help": "runs, packs or folders"},
    "--starts": {"metavar": "N", "help": "searches for each representation (default 30)"},
    "--initial": {"metavar": "N", "help": "random programs that each begins with (default 5)"},
    "--reveals": {"metavar": "N", "help": "programs that each then chooses (default 40)"},
    "--json": {"action": "store_true", "help": "print one JSON document"},
    "--workspace": {"metavar": "DIR", "help": "or DGS_WORKSPACE (default ./dgs-workspace)"},
}

_CAPS = "--budget --max-evals --max-tokens --max-cost"
_STUDY = (
    "--name --tasks --llm --base-url --seeds --budget --encoder --sandbox --max-cost --max-tokens "
    "--set --engine --dask"
)
_CHANGES = f"{_CAPS} --llm --base-url --encoder --sandbox --set --engine --dask"
COMMAND_HELP = {
    "run": (
        "Search for a heuristic.",
        f"task --method --llm --base-url {_CAPS} --encoder --sandbox --timeout --train --test "
        "--test-sets --seed --concurrency --config --set --engine --dask",
    ),
    "eval": (
        "Score heuristics.",
        "task files --split --instances --test-sets --sandbox --timeout --set",
    ),
    "tune": (
        "Improve the constants of a heuristic, with no generator.",
        "task heuristic --max-evals --sandbox --timeout --train --test --test-sets --seed "
        "--concurrency --set --engine",
    ),
    "new": ("Write a working, commented task file to start from.", "name"),
    "doctor": (
        "Check a task, the sandbox and the endpoint, and say what a run takes. Spends nothing.",
        f"task? --method --llm --base-url {_CAPS} --encoder --sandbox --timeout --train --test "
        "--test-sets --concurrency --config --set",
    ),
    "runs": ("List runs, oldest first.", ""),
    "show": ("Summarise a run.", "run"),
    "report": ("Write a run or a study as one HTML file that works offline.", "target --output"),
    "lineage": (
        "Show a program's ancestry. RUN may be an exported .py file.",
        "run program --format --full",
    ),
    "resume": (
        "Finish a stopped run, or extend a finished one.",
        f"run {_CHANGES}",
    ),
    "replay": (
        "Recompute a run's decisions and compare them with its record.",
        "run --evaluate --task --train --sandbox",
    ),
    "rerun": (
        "Fork a run at a step.",
        f"run --from-step --stage {_CHANGES}",
    ),
    "study": (
        "Run tasks x methods x seeds, or what is missing of them. The caps are totals.",
        f"file {_STUDY}",
    ),
    "analyse": ("Write the tables and figures of a study, even a partial one.", "study"),
    "schedule": (
        "Serve a study on a schedule, until Ctrl-C. The caps hold for each firing.",
        f"file? --cron --timezone --list --remove {_STUDY}",
    ),
    "gp-ucb": (
        "Compare representations by GP-UCB's regret on a fixed pool of programs.",
        "task --pool --starts --initial --reveals --encoder --sandbox --timeout --train --seed "
        "--set --engine",
    ),
    "pack": ("Put a run into one file, for show, lineage and replay elsewhere.", "run --output"),
    "mirror": ("Bring MLflow up to date from the journals.", "runs"),
    "ui": ("Serve the Prefect and MLflow pages.", ""),
    "stop": ("Stop this workspace's servers.", ""),
    "completion": ("Print the script that completes dgs's commands in a shell.", "shell"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _accepted_by(command: str) -> list[str]:
    return [*COMMAND_HELP[command][1].split(), "--json", "--workspace"]


def command_parser(command: str) -> argparse.ArgumentParser:
    parser = _Parser(f"dgs {command}", description=COMMAND_HELP[command][0], allow_abbrev=False)
    for name in _accepted_by(command):
        optional: dict[str, Any] = {"nargs": "?"} if name.endswith("?") else {}
        parser.add_argument(name.rstrip("?"), **_ARGUMENTS[name.rstrip("?")], **optional)
    return parser


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its arguments under the names that its function takes."""
    words = list(argv)
    # The two options that every command takes may also stand before it.
    start = 0
    while start < len(words) and words[start].startswith(("--json", "--workspace")):
        start += 2 if words[start] == "--workspace" else 1
    command = words.pop(start) if start < len(words) else "--help"
    if command.startswith("-") or command == "help":
        _overview().parse_args(["--help" if command == "help" else command])
    if command not in COMMAND_HELP:
        raise unknown_name("command", command, COMMAND_HELP)
    parser, accepted = command_parser(command), _accepted_by(command)
    for option in (word.partition("=")[0] for word in words if word.startswith("--")):
        if option not in (*accepted, "--help", "--"):
            nearest = get_close_matches(option.lower(), accepted, n=1)
            parser.error(f"unknown option {option}" + (f". Try {nearest[0]}" if nearest else ""))
    arguments = vars(parser.parse_intermixed_args(words))
    del arguments["json"]
    return command, arguments


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"dgs {version('dgs')}")
        parser.exit()


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        "dgs",
        description="Designs heuristics for optimisation problems. Start with: dgs run tsp",
        epilog="`dgs COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (description, _) in COMMAND_HELP.items():
        commands.add_parser(name, help=description)
    return parser
