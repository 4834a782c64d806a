"""From a study file, and the options that win over it, to a validated grid."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dgs.api.searching import with_default_endpoint
from dgs.studies.named import NAMED_STUDIES
from dgs_core.config import DEFAULT_METHOD, Settings
from dgs_core.configure import Values, check_felt, named, read_toml, relative_to, to_settings
from dgs_core.errors import InputError, unknown_name
from dgs_core.methods import PRESETS, canonical_name, preset_named
from dgs_core.store.workspace import StrPath
from dgs_evaluators.loading import BUILT_IN_TASKS

MAX_CELLS = 10_000
_AXES = ("tasks", "methods", "seeds")
_NAME = re.compile(r"\w[\w.-]{0,79}")
_LABEL = re.compile(r"\w[\w.+=-]{0,39}")
# All cells of a study share their generator, budget and instances, so that they compare.
_VARIABLE = ("method", "encoder", "concurrency", "search", "surrogate")


class Request(Struct, frozen=True):
    """A study as it was asked for. `values` may hold a secret URL, so this is never stored.

    Attributes:
        file: An absolute path, or the name of one of the paper's studies.
    """

    file: str
    workspace: str
    values: Values = {}
    name: str | None = None
    seeds: int | str | list[int] | None = None
    engine: str = "prefect"
    dask: str | None = None
    tasks: tuple[str, ...] | None = None


class Caps(Struct, frozen=True):
    max_cost: float | None = None
    max_tokens: int | None = None


class Design(Struct, frozen=True):
    """`methods` holds the settings for each of `labels`, still without a task, a seed or caps."""

    name: str
    tasks: tuple[str, ...]
    labels: tuple[str, ...]
    methods: tuple[Settings, ...]
    seeds: tuple[int, ...]
    caps: Caps
    base_url: str | None


def read_design(request: Request) -> Design:
    path = Path(request.file)
    tree = dict(NAMED_STUDIES.get(request.file) or read_toml(path))
    tree |= {"tasks": list(request.tasks)} if request.tasks else {}
    name = request.name and study_name(request.name)
    seeds = None if request.seeds is None else _seeds(request.seeds, "--seeds")
    _refuse_axes(request.values, "--set ")
    try:
        return _design(path, tree, request.values, name, seeds)
    except InputError as error:
        place = f"{path}, with the options given" if request.values else str(path)
        raise InputError(f"{place}: {error}") from None


def study_source(given: StrPath) -> str:
    """What `Request.file` holds. A file that has a study's name is given as ./NAME."""
    if isinstance(given, str) and given.strip().lower() in NAMED_STUDIES:
        return given.strip().lower()
    path = Path(given).expanduser()
    if re.fullmatch(r"[\w-]{1,80}", str(given)) and not path.exists():
        raise unknown_name("study", str(given), [*NAMED_STUDIES, "FILE.toml"])
    return str(path.absolute())


def task_sources(given: StrPath | Sequence[StrPath]) -> tuple[str, ...]:
    """What `--tasks` lists, as names and absolute paths."""
    words = [given] if isinstance(given, str | os.PathLike) else given
    parts = (word.split(",") if isinstance(word, str) else [os.fspath(word)] for word in words)
    names = [name.strip() for part in parts for name in part if name.strip()]
    if not names:
        raise InputError("--tasks names no task. List at least one, as in --tasks tsp,obp.")
    return tuple(_task(name, Path.cwd()) for name in names)


def study_name(text: object) -> str:
    """It names a folder and a Prefect deployment, and stands in MLflow's filter strings."""
    name = "-".join(unicodedata.normalize("NFC", str(text)).lower().split())
    if not isinstance(text, str) or not _NAME.fullmatch(name):
        raise InputError(
            f"A study cannot be named {text!r}. Give a text of up to 80 letters, digits, "
            'dots and dashes, as in name = "baselines".'
        )
    return name


def _design(
    path: Path, tree: dict[str, Any], given: Values, name: str | None, seeds: tuple[int, ...] | None
) -> Design:
    variants = _variants(tree.pop("variants", {}), path.parent)
    for table, entries in tree.items():
        for key in (*_AXES, "name") if isinstance(entries, dict) and table != "options" else ():
            if key in entries:
                raise InputError(f"{key} stands under [{table}]. Move it above the first table.")
    own = {key: tree.pop(key) for key in (*_AXES, "name") if key in tree}
    values = relative_to(path.parent, named(tree))
    _refuse_axes(values, "")
    values = with_default_endpoint(values | given)
    tasks = tuple(_task(task, path.parent) for task in _texts(own.get("tasks"), "tasks", "tsp"))
    listed = _texts(own.get("methods", DEFAULT_METHOD), "methods", DEFAULT_METHOD)
    labels = [m if m in variants else canonical_name(m, path.parent) for m in listed]
    first = next((label for label in labels if label not in variants), DEFAULT_METHOD)
    names = {
        label: {"method": first} | variants.get(label, {"method": label})
        for label in (*labels, *variants)
    }
    seeds = seeds or _seeds(own.get("seeds", 1), "seeds")
    if (cells := len(tasks) * len(names) * len(seeds)) > MAX_CELLS:
        raise InputError(
            f"The grid has {cells:,} cells, past the limit of {MAX_CELLS:,}. Split it."
        )
    methods = [_settings(label, values, varied) for label, varied in names.items()]
    check_felt(values, *(settings.method for settings in methods))
    stem = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", path.stem)).strip(".-")[:80]
    return Design(
        name or study_name(own.get("name", stem)),
        tasks,
        tuple(names),
        tuple(replace(method, max_cost=None, max_tokens=None) for method in methods),
        seeds,
        Caps(methods[0].max_cost, methods[0].max_tokens),
        values.get("llm.base_url"),
    )


def _settings(label: str, shared: Values, varied: Values) -> Settings:
    try:
        # A method's own settings win, or a shared beta would turn dgs-no-beta back into dgs.
        preset = preset_named(varied["method"]).settings
        check_felt(varied, varied["method"])
        return to_settings(shared | preset | varied | {"task": ""})
    except InputError as error:
        if varied["method"] == label:
            raise
        raise InputError(f"In the variant {label}: {error}") from None


def _variants(tables: object, folder: Path) -> dict[str, Values]:
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InputError("Give each variant a table of settings, headed [variants.LABEL].")
    variants = {}
    for label, table in tables.items():
        if not _LABEL.fullmatch(label) or label.lower() in PRESETS:
            raise InputError(
                f"A variant cannot be labelled {label!r:.60}. Give up to 40 letters, digits and "
                "signs of .+=- that are no method's name."
            )
        try:
            values = relative_to(folder, named(table))
            if not isinstance(values.get("method", ""), str):
                raise InputError('method takes one name, as in method = "dgs".')
            if fixed := [key for key in values if key.partition(".")[0] not in _VARIABLE]:
                raise InputError(
                    f"{fixed[0]} is the same for a whole study. A variant may set "
                    "method, encoder, concurrency and the groups search and surrogate."
                )
        except InputError as error:
            raise InputError(f"In the variant {label}: {error}") from None
        variants[label] = values
    return variants


def _refuse_axes(values: Values, place: str) -> None:
    for axis in _AXES:
        if (single := axis.removesuffix("s")) in values:
            raise InputError(
                f"{place}{single} is a single run's setting. In a study, write {axis} = [...]."
            )


def _texts(value: object, key: str, example: str) -> list[str]:
    items = [value] if isinstance(value, str) else value
    if isinstance(items, list) and items and all(isinstance(i, str) and i.strip() for i in items):
        return list(dict.fromkeys(item.strip() for item in items))
    found = "is missing" if value is None else f"cannot be {value!r:.60}"
    raise InputError(
        f'{key} {found}. List at least one above the first table: {key} = ["{example}"].'
    )


def _task(name: str, folder: Path) -> str:
    if name in BUILT_IN_TASKS:
        return name
    try:
        path = folder / Path(name).expanduser()
        if path.suffix or len(Path(name).parts) > 1 or path.exists():
            return str(path.resolve())
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"The task {name!r:.80} is no usable path ({error}).") from None
    raise unknown_name("task", name, BUILT_IN_TASKS)


def _seeds(value: object, place: str) -> tuple[int, ...]:
    given = value
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,19}\s*(,\s*\d{1,19}\s*)*,?\s*", value):
        value = [int(seed) for seed in re.findall(r"\d+", value)] if "," in value else int(value)
    if type(value) is int and 1 <= value <= MAX_CELLS:
        return tuple(range(value))
    if isinstance(value, list) and value and all(type(s) is int and 0 <= s < 2**63 for s in value):
        return tuple(dict.fromkeys(value))
    listed = "0,1,2" if place.startswith("--") else "[0, 1, 2]"
    raise InputError(
        f"{place} cannot be {given!r:.60}. Give a count from 1 to {MAX_CELLS:,}, "
        f"or a list of whole numbers from 0 up, such as {listed}."
    )
