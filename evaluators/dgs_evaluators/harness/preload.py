"""Imports made before a program starts, so that they count against no program's limits."""

import mmap
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

import numpy as np
import scipy

_COMMON = (
    "bisect cloudpickle collections copy dataclasses functools heapq itertools math statistics "
    "typing numpy.linalg numpy.random"
)


def common(packages: Iterable[str]) -> None:
    for name in (*_COMMON.split(), *packages):
        import_module(name)
    # BLAS maps its buffers on first use, and aborts if a memory limit refuses them.
    np.linalg.solve(np.eye(2), np.ones((2, 2)) @ np.ones((2, 2)))


def modules(names: Iterable[str]) -> None:
    """Any that fails to import will do so again, where the error can be reported."""
    for name in names:
        with suppress(Exception):
            if name.startswith("scipy."):
                _import_scipy(name.split(".")[1:2])
            import_module(name)


def scipy_for_program(code: str) -> None:
    if "scipy" in code:
        _import_scipy(re.findall(r"\w+", code))


def scipy_for_workload(payload: mmap.mmap) -> None:
    _import_scipy(name.decode() for name in re.findall(rb"scipy\.([a-z]+)", payload))


def _import_scipy(words: Iterable[str]) -> None:
    """Only the parts that are mentioned: each one makes every later fork slower."""
    for part in sorted(set(scipy.submodules).intersection(words)):
        if f"scipy.{part}" not in sys.modules:
            with suppress(ImportError):
                import_module(f"scipy.{part}")
                # SciPy has a BLAS of its own.
                import_module("scipy.linalg.lapack").dgesv(np.eye(2), np.ones(2))
