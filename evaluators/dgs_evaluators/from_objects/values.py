"""Live values as Python source where they must be read, and as a pickle where they need not be."""

import ast
import dataclasses
import math
from collections.abc import Callable, Iterator
from enum import Enum
from types import MethodType
from typing import IO, Any

import cloudpickle
import numpy as np

from dgs_core.extraction import MAX_PROGRAM_CHARS

SCALARS = (type(None), bool, int, float, str, bytes)
DATA_FILE = "data.pickle"
NEXT_VALUE = "_stored_data.load()"
READER = f"""\
import io as _io
import pathlib as _pathlib
import pickle as _pickle


class _StoredData(_pickle.Unpickler):
    def persistent_load(self, key):
        return globals()[key] if isinstance(key, str) else key[0](key[1])


_stored_data = _StoredData(
    _io.BytesIO(_pathlib.Path(__file__).with_name({DATA_FILE!r}).read_bytes())
)"""


class UnspellableError(Exception):
    """No short expression gives the value back."""


def spelt(value: Any, name_of: Callable[[Any], str]) -> str:
    """An expression for the value. `name_of` names the classes and functions that it needs."""

    def listed(members: Any, spell: Callable[[Any], str] = lambda v: spelt(v, name_of)) -> str:
        texts, length = [], 0
        for member in members:
            texts.append(spell(member))
            if (length := length + len(texts[-1]) + 2) > MAX_PROGRAM_CHARS:
                raise UnspellableError
        return ", ".join(texts)

    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f'float("{value}")'
    if kind in SCALARS or kind in (complex, range):
        return repr(value)
    if kind is list:
        return f"[{listed(value)}]"
    if kind is tuple:
        return f"({listed(value)}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{listed(sorted(value, key=repr))}])"
    if kind is dict:
        pairs = listed(value.items(), lambda pair: ": ".join(spelt(v, name_of) for v in pair))
        return f"{{{pairs}}}"
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        if not 0 < value.size < MAX_PROGRAM_CHARS:
            raise UnspellableError
        numpy, numbers = name_of(np), spelt(value.tolist(), name_of)
        if kind is np.ndarray:
            return f'{numpy}.array({numbers}, dtype="{value.dtype.name}")'
        return f"{numpy}.{value.dtype.name}({numbers})"
    if isinstance(value, Enum):
        return f"{name_of(kind)}({spelt(value.value, name_of)})"
    if fields := _fields(value):
        given = listed(fields, lambda name: f"{name}={spelt(getattr(value, name), name_of)}")
        return f"{name_of(kind)}({given})"
    if callable(value) and hasattr(value, "__name__"):
        return name_of(value)
    raise UnspellableError


def _fields(value: Any) -> list[str]:
    """Of a record that its constructor makes again from them."""
    if isinstance(value, tuple):
        return list(getattr(value, "_fields", ()))
    if not dataclasses.is_dataclass(type(value)) or hasattr(value, "__post_init__"):
        return []
    names = [field.name for field in dataclasses.fields(value)]
    is_plain = all(field.init for field in dataclasses.fields(value))
    return names if is_plain and set(getattr(value, "__dict__", ())) <= set(names) else []


def later_changes(kind: type, definition: ast.AST) -> Iterator[str]:
    """Assignments for the plain attributes that have changed since, such as a counter."""
    for node in ast.iter_child_nodes(definition):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=given)):
                now = vars(kind).get(name, given)
                if type(now) in SCALARS and now != given:
                    yield f"{kind.__name__}.{name} = {spelt(now, repr)}"


class DataWriter(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes what `READER` reads. The user's code goes by name, since it is stored as source.

    Args:
        name_of: The name of a class or function in the task, or None for a library's.
    """

    def __init__(self, file: IO[bytes], name_of: Callable[[Any], str | None]) -> None:
        super().__init__(file)
        self._name_of = name_of

    def reducer_override(self, obj: Any) -> Any:
        # cloudpickle would take a method's function out of its class.
        if isinstance(obj, MethodType) and getattr(obj.__self__, obj.__name__, None) == obj:
            return getattr, (obj.__self__, obj.__name__)
        return super().reducer_override(obj)

    def persistent_id(self, obj: Any) -> object:
        # The order of a set of strings differs between processes, and the bytes name the task.
        if type(obj) in (set, frozenset) and obj and all(type(member) is str for member in obj):
            return type(obj), sorted(obj)
        return self._name_of(obj) if callable(obj) else None
