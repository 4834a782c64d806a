"""OpenEvolve's folders: `initial_program.py`, `evaluator.py` and perhaps `config.yaml`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dgs_core.errors import InputError
from dgs_evaluators.foreign.layout import Layout, Plan, Suggestions, read_yaml

_MOST_SAMPLES, _MOST_SECONDS = 100_000, 86_400
_DESCRIPTION = "Improve this program, so that its evaluator gives it as high a score as possible."
_Weight = Annotated[float, Meta(ge=0, le=1e9)]


class _Model(Struct):
    name: str
    weight: _Weight = 1.0
    api_base: str | None = None
    api_key: str | None = None


class _Llm(Struct):
    api_base: str | None = None
    api_key: str | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    models: tuple[_Model, ...] = ()
    primary_model: str | None = None
    primary_model_weight: _Weight = 1.0
    secondary_model: str | None = None
    secondary_model_weight: _Weight = 0.2


class _Prompt(Struct):
    system_message: str = ""


class _Database(Struct):
    feature_dimensions: tuple[str, ...] = ("complexity", "diversity")


class _Evaluator(Struct):
    timeout: Annotated[float, Meta(gt=0)] = 300.0
    cascade_evaluation: bool = True
    cascade_thresholds: tuple[float, ...] = (0.5, 0.75, 0.9)
    evaluator_args: dict[str, Any] = {}


class _Config(Struct):
    """The keys that have an effect here, with OpenEvolve's defaults."""

    max_iterations: Annotated[int, Meta(ge=1)] | None = None
    random_seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 42
    language: str = "python"
    diff_based_evolution: bool = True
    max_code_length: Annotated[int, Meta(ge=1)] = 10_000
    llm: _Llm = msgspec.field(default_factory=_Llm)
    prompt: _Prompt = msgspec.field(default_factory=_Prompt)
    database: _Database = msgspec.field(default_factory=_Database)
    evaluator: _Evaluator = msgspec.field(default_factory=_Evaluator)


def suggest(layout: Layout) -> Suggestions:
    config, tree = _read_config(layout)
    llm, ignored = config.llm, list(_ignored(tree, config))
    if not tree:
        others = sorted(path.name for path in layout.folder.glob("config*.y*ml"))
        ignored += [f"{name} (to use it, name it as the task)" for name in others]
    models = _models(llm)
    first = models[0] if models else _Model("")
    base_url, key = first.api_base or llm.api_base, first.api_key or llm.api_key
    # A run has one endpoint, and one endpoint's key must not go to another.
    elsewhere = [model for model in models if (model.api_base or llm.api_base) != base_url]
    ignored += [f"llm.models: {model.name} (it has another api_base)" for model in elsewhere]
    weights: dict[str, float] = {}
    for model in models:
        if model not in elsewhere:
            weights[model.name] = weights.get(model.name, 0) + model.weight
    listed = ",".join(f"{name}={weight:g}" for name, weight in weights.items())
    values = {
        "budget": config.max_iterations and min(config.max_iterations, _MOST_SAMPLES),
        "seed": config.random_seed,
        "timeout": min(config.evaluator.timeout, _MOST_SECONDS),
    }
    settings = {
        "llm.model": listed if len(weights) > 1 else next(iter(weights), None),
        "llm.base_url": _expanded(base_url),
        "llm.temperature": llm.temperature,
        "llm.max_output_tokens": llm.max_tokens and min(llm.max_tokens, 200_000),
    }
    return Suggestions(_given(values), _given(settings), _expanded(key), ignored)


def plan(layout: Layout) -> Plan:
    config, _ = _read_config(layout)
    program = _initial_program(layout)
    language = config.language.lower()
    if program.suffix != ".py" or not language.startswith("python"):
        what = (
            f"{program} is not Python" if program.suffix != ".py" else f"The language is {language}"
        )
        raise InputError(f"{what}, and dgs evolves only Python programs. Give it one of those.")
    settings = msgspec.structs.asdict(config.evaluator) | msgspec.structs.asdict(config.database)
    message = config.prompt.system_message.strip()
    brief = {
        # One word is the name of a template of OpenEvolve's.
        "description": _DESCRIPTION if re.fullmatch(r"\w*", message, re.ASCII) else message,
        "form": "file",
        "asks_for_edits": config.diff_based_evolution,
        "max_characters": config.max_code_length,
    }
    holders: list[_Llm | _Model] = [config.llm, *config.llm.models]
    keys = [_expanded(holder.api_key) for holder in holders]
    secrets = tuple(filter(None, keys + [_expanded(holder.api_base) for holder in holders]))
    is_usual = layout.named.name in ("config.yaml", "initial_program.py")
    return Plan(
        layout.main if is_usual else layout.named,
        settings,
        program.name,
        brief,
        settings.pop("timeout"),
        secrets,
    )


def _initial_program(layout: Layout) -> Path:
    if layout.named.name.startswith("initial_program"):
        return layout.named
    found = sorted(layout.folder.glob("initial_program*"), key=lambda path: path.suffix != ".py")
    usual = [path for path in found if path.stem == "initial_program"] or found
    if usual[0].stem != "initial_program" and len(usual) > 1:
        names = ", ".join(sorted(path.name for path in usual))
        raise InputError(f"{layout.folder} holds {names}. Name one of them as the task.")
    return usual[0]


def _read_config(layout: Layout) -> tuple[_Config, dict[str, Any]]:
    paths = [layout.named, layout.folder / "config.yaml", layout.folder / "config.yml"]
    path = next(
        (path for path in paths if path.suffix in (".yaml", ".yml") and path.is_file()), None
    )
    tree = read_yaml(path) if path else {}
    sections = {
        name: _given(part) if isinstance(part, dict) else part for name, part in tree.items()
    }
    try:
        return msgspec.convert(_given(sections), _Config, strict=False), tree
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}. Correct it.") from None


def _given(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in values.items() if value is not None}


def _ignored(tree: dict[str, Any], known: Struct, prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        part = getattr(known, name) if name in known.__struct_fields__ else NotImplemented
        if part is NotImplemented:
            yield f"{prefix}{name}"
        elif isinstance(part, Struct) and value:
            yield from _ignored(value, part, f"{name}.")
        elif name == "models" and value:
            keys = (key for model in value for key in _ignored(model, part[0], "llm.models."))
            yield from dict.fromkeys(keys)


def _models(llm: _Llm) -> list[_Model]:
    pairs = (
        (llm.primary_model, llm.primary_model_weight),
        (llm.secondary_model, llm.secondary_model_weight),
    )
    models = [*llm.models, *(_Model(name, weight) for name, weight in pairs if name)]
    return [model for model in models if model.weight]


def _expanded(text: str | None) -> str | None:
    """None where it names a variable that is not set."""
    variable = re.fullmatch(r"\$\{(\w+)\}", (text or "").strip())
    return (os.environ.get(variable[1]) if variable else text) or None
