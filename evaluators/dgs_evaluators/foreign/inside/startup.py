"""Imported first by each further Python that an evaluator starts."""

import os
import random
import sys
from importlib.machinery import ModuleSpec, PathFinder
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from dgs_evaluators.foreign.inside import stand_ins
from dgs_evaluators.harness import chance


class _NumpySeeder:
    """Seeds NumPy if it is ever imported, so that a script without it starts fast."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "numpy.random" or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            chance.tame_numpy(module)
            module.seed(chance.entropy.getrandbits(32))

        loader.exec_module = execute_and_seed
        return spec


def _place_in_line() -> int:
    """Trials that run in separate processes should differ, and in the same way each time."""
    for number in count(1):
        try:
            os.close(os.open(Path(sys.prefix, f"started-{number}"), os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            continue
        break
    return number


def start(folder: str) -> None:
    chance.tame_python()
    chance.entropy.seed(_place_in_line())
    random.seed()
    sys.meta_path.insert(0, _NumpySeeder())
    stand_ins.install(Path(folder))
