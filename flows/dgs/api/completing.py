"""`completion`: the script that lets a shell complete dgs's commands."""

from typing import Literal

from dgs_core.errors import unknown_name

SHELLS = ("bash", "zsh", "fish")


def completion(shell: Literal["bash", "zsh", "fish"]) -> str:
    """The script holds every name, so pressing Tab never starts Python."""
    if shell not in SHELLS:
        raise unknown_name("shell", shell, SHELLS)
    from dgs.cli.completion import script_for

    return script_for(shell)
