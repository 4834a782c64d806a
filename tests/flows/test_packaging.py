"""What pyproject.toml declares. `.ci/wheel.sh` checks the installed package."""

import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dgs_evaluators.from_objects.local_modules import imported

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [
    ROOT / name for name in SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]
# Imported only inside a running kernel.
UNDECLARED = {"IPython"}


def test_every_library_that_the_source_imports_is_a_declared_dependency():
    project, providers = SETTINGS["project"], packages_distributions()
    requirements = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    modules = {
        name.partition(".")[0]
        for package in PACKAGES
        for path in package.rglob("*.py")
        for name in imported(path.read_bytes())
    }
    modules -= {*sys.stdlib_module_names, *(package.name for package in PACKAGES)}

    undeclared = {
        name
        for name in modules
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
    assert undeclared == UNDECLARED
