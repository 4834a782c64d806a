"""Writes live functions and data as a task folder, which any later process can load."""

import hashlib
import inspect
import io
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

from dgs_core.errors import InputError
from dgs_core.keys import digest
from dgs_core.store.files import write_atomically
from dgs_evaluators.from_objects.definitions import Definitions
from dgs_evaluators.from_objects.local_modules import copy_of, imported, local_files
from dgs_evaluators.from_objects.places import remember
from dgs_evaluators.from_objects.statements import in_running_order
from dgs_evaluators.from_objects.values import (
    DATA_FILE,
    NEXT_VALUE,
    READER,
    SCALARS,
    DataWriter,
    UnspellableError,
    spelt,
)
from dgs_evaluators.loading import load_task

# Apart from task.py, so that a helper of the user's named `score` or `scale` is not a part.
_MODULE = "live_definitions"

# A line of text, and the place that it came from.
_Line = tuple[str, str]


def write_task(
    home: Path, name: str, description: str, parts: Mapping[str, Any], caller: FrameType
) -> Path:
    """Write and check a task. Its folder is named by its contents, so it never changes.

    Args:
        parts: By their names in a task file. `instances` may also be the instances by split.
            A file in `STARTS` is a `Path`, and is copied.
    """
    definitions, copied = Definitions(caller), {}
    if starts := list(parts.get("STARTS", ())):
        for position, start in enumerate(starts):
            if isinstance(start, Path):
                starts[position] = f"start-{position + 1}/{start.name}"
                copied[starts[position]] = start
        parts = {**parts, "STARTS": starts}
    task = [(repr(description), definitions.place), (f"import {_MODULE}", definitions.place)]
    task += _part_lines(parts, definitions)
    order = in_running_order(definitions.statements)
    written = {"task.py": task, f"{_MODULE}.py": list(_module_lines(definitions, order))}
    files = {
        file: "".join(f"{text}\n" for text, _ in lines).encode() for file, lines in written.items()
    }
    if data := _data(definitions, order):
        files[DATA_FILE] = data
    copied |= local_files([*definitions.modules, *imported(files[f"{_MODULE}.py"])])
    if "task.py" in copied:
        raise InputError(
            f"{copied['task.py']}: a module named task cannot go with a task. Rename it."
        )
    files |= {file: copy_of(path) for file, path in copied.items()}

    hashes = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    folder = home / digest(hashes)[:12] / name
    for file, content in reversed(files.items()):
        write_atomically(folder / file, content)
    for file, lines in written.items():
        remember(folder / file, partial(_place_of, lines))
    for file, path in copied.items():
        remember(folder / file, partial("{}:{}".format, path))
    _check_same(definitions, load_task(str(folder)).file.siblings[_MODULE])
    return folder


def _place_of(lines: list[_Line], number: int) -> str:
    return lines[min(number, len(lines)) - 1][1]


def _part_lines(parts: Mapping[str, Any], definitions: Definitions) -> Iterator[_Line]:
    def name_of(value: Any, wanted: str | None = None) -> str:
        return f"{_MODULE}.{definitions.name_of(value, wanted)}"

    here = definitions.place
    constants = {part: value for part, value in parts.items() if part.isupper()}
    # First, so that nothing which a program needs has been put into the pickle by then.
    with definitions.for_a_program():
        if "OPTIONS" in constants:
            definitions.bind("OPTIONS", constants.pop("OPTIONS"))
            yield f"from {_MODULE} import OPTIONS", here
        for part, value in constants.items():
            try:
                yield f"{part} = {spelt(value, name_of)}", here
            except UnspellableError:
                raise InputError(f"{here}: {part.lower()} cannot be {value!r:.60}.") from None
    for part, value in parts.items():
        if part == "instances" and isinstance(value, Mapping):
            splits = (f"{split!r}: {name_of(held, f'_{split}')}" for split, held in value.items())
            yield f"instances = {{{', '.join(splits)}}}.get", here
        elif part.islower():
            name = definitions.name_of(value, None if inspect.isroutine(value) else f"_{part}")
            excerpt = definitions.statements[name].excerpt
            yield f"{part} = {_MODULE}.{name}", excerpt.place if excerpt else here


def _module_lines(definitions: Definitions, order: list[str]) -> Iterator[_Line]:
    statements = [definitions.statements[name] for name in order]
    body = "\n".join(statement.text for statement in statements)
    head = ["from __future__ import annotations"] * definitions.postpones_annotations
    head += [f"import {name}" for name in sorted(definitions.dotted_imports()) if name in body]
    head += READER.split("\n") if NEXT_VALUE in body else []
    yield from ((line, definitions.place) for line in head)
    for statement in statements:
        excerpt = statement.excerpt
        yield "", definitions.place
        for offset, line in enumerate(statement.text.split("\n")):
            yield (
                line,
                excerpt.source.place(excerpt.line + offset) if excerpt else definitions.place,
            )


def _data(definitions: Definitions, order: list[str]) -> bytes:
    """One stream, so that an object that two values share is still one object."""
    buffer = io.BytesIO()
    writer = DataWriter(buffer, definitions.name_in_data)
    for name in order:
        if definitions.statements[name].text == f"{name} = {NEXT_VALUE}":
            writer.dump(definitions.values[name])
    return buffer.getvalue()


def _check_same(definitions: Definitions, loaded: ModuleType) -> None:
    """Source that is run again gives another result if something has been changed since."""
    for name, live in definitions.values.items():
        statement, now = definitions.statements[name], _settings_of(vars(loaded).get(name))
        for what, value in _settings_of(live).items():
            if now.get(what) != value:
                place = statement.excerpt.place if statement.excerpt else definitions.place
                raise InputError(
                    f"{place}: {name}{what} is {value} now, but its source gives "
                    f"{now.get(what, 'none')}. Write the value there, or run that code again."
                )


def _settings_of(code: Any) -> dict[str, str]:
    """The plain defaults of a function, or the plain attributes of a class or module."""
    if isinstance(code, FunctionType):
        parameters = inspect.signature(code).parameters.values()
        found = {f"'s default for {each.name}": each.default for each in parameters}
    elif isinstance(code, type | ModuleType):
        found = {f".{name}": value for name, value in vars(code).items() if name[0] != "_"}
    else:
        return {}
    return {what: repr(value) for what, value in found.items() if type(value) in SCALARS}
