"""Leads from a line of a written task back to the cell or the script that it came from."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

# Cells are numbered afresh in each kernel, so this holds for one process only.
_origins: dict[str, Callable[[int], str]] = {}


def remember(path: Path, place_of_line: Callable[[int], str]) -> None:
    _origins[str(path)] = place_of_line


def in_own_places(message: str) -> str:
    def origin(path: str, found: re.Match[str]) -> str:
        return _origins[path](int(found[1] or 1))

    for path in [path for path in _origins if path in message]:
        message = re.sub(rf"{re.escape(path)}(?::(\d+)|(?=: ))", partial(origin, path), message)
    return message
