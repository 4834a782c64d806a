"""The host's packages that programs may import, and how a worker's Python is started."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dgs_core.errors import InputError

HARNESS = Path(__file__).parent.parent / "harness"
_ALWAYS = ("numpy", "scipy", "cloudpickle")

ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    # An arena for each thread would use up a program's address space.
    "MALLOC_ARENA_MAX": "1",
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")},
    "VECLIB_MAXIMUM_THREADS": "1",
}


def python_arguments(entry: str, harness_parent: str, path: Iterable[str] = ()) -> list[str]:
    """Arguments that call `harness.start.<entry>`, with only `path` and the standard library."""
    script = (
        f"import sys; sys.path.append({harness_parent!r}); import harness; sys.path.pop(); "
        f"sys.path += {list(path)!r}; from harness.start import {entry}; {entry}()"
    )
    return ["-S", "-P", "-B", "-W", "ignore", "-c", script]


@dataclass(frozen=True)
class Libraries:
    """NumPy, SciPy, cloudpickle and a task's packages, with all that they require."""

    packages: tuple[str, ...]
    distributions: tuple[metadata.Distribution, ...]

    @classmethod
    def find(cls, packages: Sequence[str]) -> "Libraries":
        names = sorted({name.partition(".")[0] for name in packages} - sys.stdlib_module_names)
        extra = tuple(name for name in names if name not in _ALWAYS)
        providers = metadata.packages_distributions() if extra else {}
        wanted = list(_ALWAYS)
        for name in extra:
            if name not in providers or find_spec(name) is None:
                raise InputError(
                    f"The task names the package {name!r}, which is not installed. Install it "
                    f"with `{sys.executable} -m pip install`, and name it in PACKAGES."
                )
            wanted += providers[name]
        return cls(extra, _with_requirements(wanted))

    @cached_property
    def pins(self) -> tuple[str, ...]:
        return tuple(sorted(map(pin, self.distributions)))

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The top-level files and folders of every distribution."""
        found: set[str] = set()
        for distribution in self.distributions:
            # Parsing `distribution.files` takes longer than starting a worker.
            listed = (distribution.read_text("RECORD") or "").splitlines()
            tops = {line.partition(",")[0].partition("/")[0] for line in listed}
            tops -= {"", "..", "__pycache__"}
            found |= {str(distribution.locate_file(top)) for top in tops}
        # Editable and system installs list no files.
        return (*sorted(found), *locate((*_ALWAYS, *self.packages)))


def pin(distribution: metadata.Distribution) -> str:
    return f"{canonicalize_name(distribution.name)}=={distribution.version}"


def locate(modules: Iterable[str]) -> list[str]:
    """The folder or file of each top-level module that is installed."""
    specs = filter(None, map(find_spec, modules))
    return [
        path for spec in specs for path in spec.submodule_search_locations or [str(spec.origin)]
    ]


def _with_requirements(names: list[str]) -> tuple[metadata.Distribution, ...]:
    found: dict[str, metadata.Distribution] = {}
    while names:
        name = canonicalize_name(names.pop())
        if name in found:
            continue
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise InputError(
                f"The task's packages require {name!r}, which is not installed. Install it."
            ) from None
        for requirement in map(Requirement, found[name].requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                names.append(requirement.name)
    return tuple(found.values())
