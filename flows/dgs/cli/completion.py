"""Completion scripts, which shtab writes from the commands' own parsers."""

import argparse
import shlex
from collections.abc import Iterable
from typing import Any, get_args

import shtab

from dgs.cli.parser import COMMAND_HELP, command_parser
from dgs.engines import ENGINES
from dgs.studies.named import NAMED_STUDIES
from dgs_core.config import SandboxChoice, Settings, TestSets
from dgs_core.configure import values_of
from dgs_core.methods import PRESETS
from dgs_core.stages import STAGE_NAMES
from dgs_evaluators.loading import BUILT_IN_TASKS

# By a shell's own means, since starting Python would take longer than a key press should.
_RUN_IDS = {
    "bash": 'command ls "${DGS_WORKSPACE:-dgs-workspace}/runs" 2>/dev/null',
    "fish": 'command ls (test -n "$DGS_WORKSPACE"; and echo $DGS_WORKSPACE; or echo dgs-workspace)'
    "/runs 2>/dev/null",
}


def _names_or_files(kind: str, names: Iterable[str], *, runs: bool = False) -> dict[str, Any]:
    """shtab offers names or files, and these arguments take both."""
    # shtab has bash treat the answers as files where the function's name says so.
    function, words = f"_dgs_{kind}_or_files", shlex.join(names)
    listed = f"{words} $({_RUN_IDS['bash']})" if runs else words
    return {
        "bash": function,
        "zsh": function,
        "fish": f"({function})",
        "preamble": {
            "bash": f'{function}() {{ compgen -W "{listed}" -- "$1"; compgen -f -- "$1"; }}',
            "zsh": f"{function}() {{ compadd -- {listed}; _files; }}",
            "fish": f"function {function}; printf '%s\\n' {words}; "
            + (f"{_RUN_IDS['fish']}; " if runs else "")
            + "__fish_complete_path (commandline -ct); end",
        },
    }


def _completers() -> dict[str, Any]:
    """By an option, or by the name of a positional argument."""
    tasks = _names_or_files("tasks", BUILT_IN_TASKS)
    runs = _names_or_files("runs", ["latest"], runs=True)
    return {
        **dict.fromkeys(("task", "--tasks"), tasks),
        **dict.fromkeys(("run", "runs", "target", "--pool"), runs),
        "file": _names_or_files("studies", NAMED_STUDIES),
        "files": shtab.FILE,
        "--method": _names_or_files("methods", PRESETS),
        "--encoder": _names_or_files("encoders", ["auto", "ngrams", "behaviour", "modernbert"]),
        "--workspace": shtab.DIRECTORY,
    }


def _choices() -> dict[str, Iterable[str]]:
    return {
        "--sandbox": get_args(SandboxChoice),
        "--test-sets": get_args(TestSets),
        "--engine": ENGINES,
        "--split": ("train", "test"),
        "--stage": STAGE_NAMES,
        "--set": [f"{name}=" for name in values_of(Settings("", "")) if name != "task"],
    }


def script_for(shell: str) -> str:
    completers, choices = _completers(), _choices()
    root = argparse.ArgumentParser("dgs")
    root.add_argument("--version", action="store_true", help="show the version")
    commands = root.add_subparsers()
    for name, (description, _) in COMMAND_HELP.items():
        parser = command_parser(name)
        for action in parser._actions:
            key = (action.option_strings or [action.dest])[-1]
            if key in choices:
                action.choices = list(choices[key])
            elif key in completers or str(action.metavar).startswith("FILE"):
                action.complete = completers.get(key, shtab.FILE)  # type: ignore[attr-defined]
        commands.add_parser(name, help=description, parents=[parser], add_help=False)
    return str(shtab.complete(root, shell))
