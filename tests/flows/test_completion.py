"""Presses Tab in real shells."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pexpect
import pytest

import dgs
from dgs.cli.commands import COMMANDS
from support.cli import dgs_cli
from support.task_files import write

# What is typed, and the line that Tab makes of it.
COMPLETIONS = {
    "dgs lin": "dgs lineage",
    "dgs run cvr": "dgs run cvrp-aco",
    "dgs run lorr": "dgs run lorries.py",
    "dgs run tsp --conc": "dgs run tsp --concurrency",
    "dgs run tsp --budget 5 --method mcts": "dgs run tsp --budget 5 --method mcts-ahd",
    "dgs run --sandbox loc": "dgs run --sandbox local",
    "dgs run tsp --train ber": "dgs run tsp --train berlin52.tsp",
    "dgs run tsp --workspace dgs-w": "dgs run tsp --workspace dgs-workspace",
    "dgs eval tsp two": r"dgs eval tsp two\ words.py",
    "dgs study abl": "dgs study ablations",
    "dgs show lat": "dgs show latest",
    "dgs resume c0f": "dgs resume c0ffee123456",
    "dgs report c0f": "dgs report c0ffee123456",
    "dgs completion z": "dgs completion zsh",
}
# Each shell without the developer's own settings, and the line that docs/python.md gives for it.
SHELLS = {
    "bash": ("--norc", 'eval "$(dgs completion bash)"'),
    "zsh": ("-f", 'autoload -U compinit; compinit -u; eval "$(dgs completion zsh)"'),
    "fish": ("--no-config", "dgs completion fish | source"),
}
# It prints the script until the file `on` exists, and from then on the words that it is given.
STAND_IN = '#!/bin/sh\n[ -e on ] || exec cat script\nprintf "<%s>" "$@" END\n'


def needs(shell):
    # In CI a missing shell must fail the test, not hide it.
    is_missing = not shutil.which(shell) and not os.environ.get("CI")
    return pytest.param(shell, marks=pytest.mark.skipif(is_missing, reason=f"no {shell}"))


@pytest.mark.parametrize("shell", [needs(shell) for shell in SHELLS])
def test_tab_completes_commands_options_names_runs_and_paths(tmp_path, shell):
    (tmp_path / "dgs-workspace/runs/c0ffee123456").mkdir(parents=True)
    for name in ("lorries.py", "berlin52.tsp", "two words.py"):
        (tmp_path / name).touch()
    (tmp_path / "script").write_text(dgs.completion(shell))
    Path(write(tmp_path, "bin/dgs", STAND_IN)).chmod(0o755)
    option, activation = SHELLS[shell]
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb", "LANG": "C.UTF-8"}

    terminal = pexpect.spawn(shell, [option], cwd=tmp_path, env=environment, timeout=60)
    try:
        terminal.sendline(f"{activation}; touch on; dgs ready")
        terminal.expect_exact("<ready><END>")
        for typed, completed in COMPLETIONS.items():
            terminal.sendline(f"{typed}\t")
            terminal.expect(r"((?:<[^<>]*>)+)<END>")
            words = terminal.match[1].decode()[1:-1].split("><")
            assert [word.rstrip("/") for word in words] == shlex.split(completed)[1:]
    finally:
        terminal.close(force=True)


def test_the_command_prints_a_script_that_knows_every_command(tmp_path):
    script = dgs_cli("completion", "bash").out
    press_tab = 'COMP_WORDS=(dgs ""); COMP_CWORD=1; _shtab_dgs; echo "${COMPREPLY[@]}"'
    offered = subprocess.check_output(["bash", "-c", f"{script}\n{press_tab}"], text=True)
    assert set(offered.split()) == set(COMMANDS)


def test_an_unknown_shell_is_refused():
    with pytest.raises(dgs.InputError, match="Choose from: bash, fish, zsh"):
        dgs.completion("cmd")
