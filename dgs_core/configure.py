"""From what the user typed, in options, `--set` and TOML files, to validated settings."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from dgs_core.config import DEFAULT_METHOD, Settings
from dgs_core.encoders import AUTO, BEHAVIOUR
from dgs_core.errors import InputError, unknown_name
from dgs_core.generators.mixture import model_weights, models_as_text
from dgs_core.methods import PRESETS, canonical_name, preset_named
from dgs_core.operators import OPERATORS
from dgs_core.records import BUILT_IN
from dgs_core.secrets import redact_url
from dgs_core.text_files import read_text

# Settings by their dotted names, such as `surrogate.beta`.
Values = dict[str, Any]

_GROUPS = ("llm", "search", "surrogate", "options")
_ENCODER_WORDS = {AUTO: AUTO, BEHAVIOUR: BEHAVIOUR, "behavior": BEHAVIOUR}
_LISTS = ("train", "test", "search.operators", "search.edits")
_KEYWORDS = ("sandbox", "test_sets", "search.operators", "search.edits", "surrogate.target_scaling")


def _dotted(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if name in _GROUPS and isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", item) for inner, item in value.items())
        else:
            yield name, value


def values_of(settings: Settings) -> Values:
    return dict(_dotted(msgspec.to_builtins(settings)))


def full_name(name: str) -> str:
    """A setting may go by its last part alone, as `beta` does for `surrogate.beta`."""
    if name.startswith("options."):
        return name
    known = {key: key for key in values_of(Settings(task="", method=""))}
    known |= {key.rpartition(".")[2]: key for key in known} | {"llm": "llm.model"}
    wanted = name.strip().lower().replace("-", "_")
    if wanted in known:
        return known[wanted]
    nearest = get_close_matches(wanted, known, n=1)
    hint = f"Did you mean {known[nearest[0]]!r}? " if nearest else ""
    raise InputError(
        f"Unknown setting {name!r}. {hint}docs/settings.md lists them; "
        "a task's own option is named options.NAME."
    )


def named(tree: Mapping[str, Any]) -> Values:
    """Nested or short names, as full dotted ones."""
    values = {full_name(name): value for name, value in _dotted(tree)}
    if "llm.model" in values:
        values["llm.model"] = models_as_text(values["llm.model"])
    return values


def parse_assignments(assignments: Iterable[str]) -> Values:
    """`key=value` texts. A value stays text until its setting's type is known."""
    values: Values = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as key=value.")
        key = full_name(name)
        if key in _LISTS:
            values[key] = [item.strip(" '\"") for item in text.strip("[]").split(",") if item]
        else:
            values[key] = _option_value(text) if key.startswith("options.") else text
    return values


def _option_value(text: str) -> object:
    try:
        return tomllib.loads(f"v = {text.lower() if text.isalpha() else text}")["v"]
    except tomllib.TOMLDecodeError:
        return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def relative_to(folder: Path, values: Values) -> Values:
    """Make the files that settings name absolute, so that a run resumes from any folder."""
    resolved = dict(values)
    for key in ("train", "test"):
        paths = values.get(key, ())
        paths = [paths] if isinstance(paths, str | Path) else paths
        if key in values and isinstance(paths, list | tuple):
            resolved[key] = [str((folder / Path(str(p)).expanduser()).resolve()) for p in paths]
    if isinstance(method := values.get("method"), str):
        resolved["method"] = canonical_name(method, folder)
    encoder = values.get("encoder")
    if isinstance(encoder, str) and encoder.strip().lower() in _ENCODER_WORDS:
        resolved["encoder"] = _ENCODER_WORDS[encoder.strip().lower()]
    elif isinstance(encoder, str) and (folder / encoder / "config.json").is_file():
        resolved["encoder"] = str((folder / encoder).resolve())
    return resolved


def read_config(path: Path) -> Values:
    tree = read_toml(path)
    try:
        return relative_to(path.parent, named(tree))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def to_settings(values: Values) -> Settings:
    """The method's own settings come first, and the user's over them. Secrets are left out."""
    values = {key: _lowercase(v) if key in _KEYWORDS else v for key, v in values.items()}
    method = canonical_name(str(values.get("method", DEFAULT_METHOD)), Path.cwd())
    preset = preset_named(method)
    values = preset.defaults | preset.settings | values | {"method": method}
    if values.get("llm.model") == BUILT_IN:
        values |= {"llm.model": None, "llm.base_url": None}
    tree: dict[str, Any] = {group: {} for group in _GROUPS}
    for key, value in values.items():
        group, dot, name = key.partition(".")
        if key == "llm.base_url" and isinstance(value, str):
            value = redact_url(value)
        (tree[group] if dot else tree)[name or key] = value
    try:
        settings = msgspec.convert(tree, Settings, strict=False)
        # What is stored is what runs: this also refuses an option that JSON cannot hold.
        settings = msgspec.json.decode(msgspec.json.encode(settings), type=Settings)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise _invalid(str(error), values) from None
    _check_combinations(settings)
    return settings


def check_felt(given: Iterable[str], *methods: str) -> None:
    """Refuse a setting of the paper's method that all of these would pass over."""
    ignored = [PRESETS[method].ignores if method in PRESETS else () for method in methods]
    for key in given:
        if all(key.startswith(prefixes) for prefixes in ignored):
            raise InputError(
                f"{key} has no effect on {methods[0]}. It belongs to the paper's method: leave it "
                'out, or start a run with --method dgs (in a file, name the method "dgs").'
            )


def _lowercase(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_lowercase(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def _invalid(message: str, values: Values) -> InputError:
    match = re.fullmatch(r"(.*) - at `\$\.([\w.]+).*`", message)
    if match is None:
        return InputError(f"The settings are not valid: {message}.")
    key, expected = match[2], re.sub(r", got .*|`| \| null", "", match[1])
    if expected.startswith("Invalid enum"):
        field: Any = msgspec.inspect.type_info(Settings)
        for part in key.split("."):
            field = next(f.type for f in field.fields if f.name == part)
        choices = getattr(field, "item_type", field).values
        given = values[key] if isinstance(values[key], list | tuple) else [values[key]]
        return unknown_name(key, str(next(item for item in given if item not in choices)), choices)
    return InputError(f"{key} cannot be {values.get(key)!r}. {expected}.")


def _check_combinations(settings: Settings) -> None:
    with_parents = [name for name, operator in OPERATORS.items() if operator.arity]
    for operator in settings.search.operators:
        if operator not in with_parents:
            raise unknown_name("operator in search.operators", operator, with_parents)
    if len(set(settings.search.operators)) < len(settings.search.operators):
        raise InputError("search.operators names an operator twice. Name each once.")
    if settings.llm.model:
        model_weights(settings.llm.model)
    if settings.llm.base_url and not settings.llm.model:
        raise InputError("--base-url needs the model to ask there. Add --llm MODEL.")
    if settings.test and settings.test_sets != "default":
        raise InputError("--test and --test-sets both choose the test sets. Give only one.")
