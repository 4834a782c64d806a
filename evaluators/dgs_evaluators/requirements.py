"""Turns what a task lists in PACKAGES into the import names that a sandbox offers."""

import shlex
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dgs_core.errors import InputError


def import_names(entry: str) -> list[str]:
    """`entry` is an import name, or a pip requirement that this environment meets."""
    entry = entry.strip()
    if all(map(str.isidentifier, entry.split("."))) and _is_importable(entry.partition(".")[0]):
        return [entry]
    try:
        requirement = Requirement(entry)
    except InvalidRequirement:
        raise InputError(
            f"{entry!r} in PACKAGES is neither an import name nor a pip requirement. "
            "Write one package in each string, such as 'networkx' or 'scikit-learn>=1.4'."
        ) from None
    if requirement.marker and not requirement.marker.evaluate():
        return []
    return list(_provided(requirement, entry, set()))


def _is_importable(name: str) -> bool:
    return name in sys.stdlib_module_names or name in sys.modules or find_spec(name) is not None


def _provided(requirement: Requirement, entry: str, seen: set[str]) -> Iterator[str]:
    install = f"Run `{sys.executable} -m pip install {shlex.quote(entry)}`."
    try:
        distribution = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        fault = f"PACKAGES needs {requirement.name!r}, which is not installed"
        raise InputError(f"{fault}. {install}") from None
    if not requirement.specifier.contains(distribution.version, prereleases=True):
        fault = f"PACKAGES needs {requirement.name}{requirement.specifier}"
        raise InputError(f"{fault}, but {distribution.version} is installed. {install}")
    yield from _top_levels(distribution)
    for extra in sorted(requirement.extras):
        if canonicalize_name(extra) not in map(
            canonicalize_name, distribution.metadata.get_all("Provides-Extra") or ()
        ):
            raise InputError(f"{requirement.name} has no extra {extra!r}. Correct PACKAGES.")
        for needed in map(Requirement, distribution.requires or ()):
            marker = needed.marker
            is_added = marker and marker.evaluate({"extra": extra}) and not marker.evaluate()
            if is_added and str(needed) not in seen:
                yield from _provided(needed, entry, seen | {str(needed)})


def _top_levels(distribution: metadata.Distribution) -> list[str]:
    """The package's own name if that imports; a sandbox gets all of its files in any case."""
    listed = (distribution.read_text("RECORD") or "").splitlines()
    paths = (line.partition(",")[0] for line in listed)
    tops = {path.partition("/")[0].removesuffix(".py") for path in paths if path.endswith(".py")}
    tops.update((distribution.read_text("top_level.txt") or "").split())
    public = sorted(top for top in tops if top.isidentifier() and not top.startswith("_"))
    own = canonicalize_name(distribution.name)
    return [top for top in public if canonicalize_name(top) == own] or public
