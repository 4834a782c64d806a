"""Search methods by name. A variant is a changed setting, never a copy of the code."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from dgs_core.encoders import AUTO, BEHAVIOUR
from dgs_core.errors import InputError, unknown_name

if TYPE_CHECKING:
    from dgs_core.config import Settings
    from dgs_core.search.context import Method


@dataclass(frozen=True)
class Preset:
    """A method's function, imported on first use, and the settings that its name stands for.

    Attributes:
        defaults: Unlike `settings`, these give way to what a study sets for all its methods.
        ignores: How the names begin of the paper's settings that it does not read.
    """

    function: str
    settings: dict[str, object] = field(default_factory=dict)
    defaults: dict[str, object] = field(default_factory=dict)
    ignores: tuple[str, ...] = ()
    is_guided: bool = False
    makes_edits: bool = False
    is_tuning: bool = False


def _guided(function: str, **surrogate: object) -> Preset:
    settings = {f"surrogate.{name}": value for name, value in surrogate.items()}
    return Preset(function, settings, is_guided=True)


def _dgs_with(**surrogate: object) -> Preset:
    return _guided("dgs_core.methods.dgs:dgs", **surrogate)


PRESETS = {
    "dgs": _dgs_with(),
    "dgs-no-rank": _dgs_with(rank_weight=0),
    "dgs-no-beta": _dgs_with(beta=0),
    "dgs-no-drift": _dgs_with(drift_weight=0),
    "dgs-no-transition-bonus": _dgs_with(transition_weight=0),
    "dgs-no-ensemble": _dgs_with(heads=1),
    "dgs-no-interaction": _dgs_with(interaction=False),
    "dgs-no-instances": _dgs_with(instance_conditioning=False),
    "dgs-no-transition": _dgs_with(transition_prediction=False),
    "dgs-plus": Preset(
        "dgs_core.methods.plus.method:dgs_plus",
        # No m2: `tune` changes constants without a sample.
        defaults={"encoder": AUTO, "search.initial": 20, "search.operators": ("m1", "e1", "e2")},
        ignores=("surrogate.", "search.warmup", "search.full_update_every"),
        is_guided=True,
        makes_edits=True,
    ),
    "tune": Preset("dgs_core.methods.tune:tune", makes_edits=True, is_tuning=True),
    "eoh-edits": Preset("dgs_core.methods.eoh_edits:eoh_with_edits", makes_edits=True),
    "funsearch": Preset("dgs_core.methods.funsearch:funsearch"),
    "eoh": Preset("dgs_core.methods.eoh:eoh"),
    "reevo": Preset("dgs_core.methods.reevo:reevo"),
    "mcts-ahd": Preset("dgs_core.methods.mcts_ahd:mcts_ahd"),
    "h1": Preset("dgs_core.methods.controls:round_robin"),
    "h2": Preset("dgs_core.methods.controls:uniform"),
    "h3": Preset("dgs_core.methods.controls:bandit"),
    "h4": _dgs_with(beta=0),
    # These two average over all actions, and screening leaves only the best few exact.
    "h5": _guided("dgs_core.methods.guided_controls:guided_operator", beta=0, screening=False),
    "h6": _guided("dgs_core.methods.guided_controls:guided_parents", beta=0, screening=False),
    "iid": Preset("dgs_core.methods.controls:iid"),
    "hill-climb": Preset("dgs_core.methods.controls:hill_climb"),
}


def _file_and_function(name: str) -> tuple[Path, str] | None:
    """None for what can only be a preset's name."""
    file, colon, function = name.rpartition(":")
    if colon and file.lower().endswith(".py") and function.isidentifier():
        return Path(file), function
    if colon or name.lower().endswith(".py"):
        raise InputError(f"Cannot use method {name!r}. Name your own as path/to/file.py:function.")
    return None


def canonical_name(name: str, folder: Path) -> str:
    """A preset's name in lower case, or a user's method with its file's absolute path."""
    if own := _file_and_function(name.strip()):
        return f"{(folder / own[0].expanduser()).resolve()}:{own[1]}"
    return name.strip().lower()


def preset_named(name: str) -> Preset:
    """For a user's method this runs its file, so it is not for the settings of a packed run."""
    if _file_and_function(name):
        method_named(name)
        return Preset(name)
    if name not in PRESETS:
        raise unknown_name("method", name, PRESETS)
    return PRESETS[name]


def uses_encoder(settings: Settings) -> bool:
    """Whether the run is sure to reach a guided step, so that encoding ahead pays."""
    search = settings.search
    is_guided = settings.method in PRESETS and PRESETS[settings.method].is_guided
    return is_guided and (makes_edits(settings) or settings.budget > search.initial + search.warmup)


def probes_behaviour(settings: Settings) -> bool:
    return settings.encoder == BEHAVIOUR and uses_encoder(settings)


def makes_edits(settings: Settings) -> bool:
    """Such a method takes more steps than samples, and says itself when it has ended."""
    return settings.method in PRESETS and PRESETS[settings.method].makes_edits


def is_tuning(settings: Settings) -> bool:
    """Such a method has no generator: it edits one program that the user gives."""
    return settings.method in PRESETS and PRESETS[settings.method].is_tuning


def method_named(name: str, *, built_in_only: bool = False) -> Method:
    """`built_in_only` is for a name that someone else chose: no file of theirs is run."""
    if not (own := _file_and_function(name)):
        method: Method = resolve_name(preset_named(name).function)
        return method
    if built_in_only:
        raise InputError(
            f"This run's method is the Python code {name!r}, which would run outside the sandbox. "
            "A packed run cannot have that loaded. Replay it in the workspace where it was made."
        )
    from dgs_core.methods.own import load_method

    return load_method(*own)
