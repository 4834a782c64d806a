"""What a task imports from LLM4AD, EoH and OpenEvolve, and how its own modules are found."""

import sys
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

PACKAGE = "task_folder"  # so that relative imports work
_LLM4AD_TASKS = "llm4ad.task."
PROGRAM_FILE = "<program>"


class Evaluation:
    """`llm4ad.base.Evaluation`."""

    def __init__(
        self,
        template_program: object,
        task_description: str = "",
        use_numba_accelerate: bool = False,
        use_protected_div: bool = False,
        protected_div_delta: float = 1e-5,
        random_seed: int | None = None,
        timeout_seconds: float | None = None,
        *,
        exec_code: bool = True,
        safe_evaluate: bool = True,
        daemon_eval_process: bool = False,
        fork_proc: object = "auto",
    ) -> None:
        vars(self).update({name: value for name, value in locals().items() if name != "self"})


class BaseProblem:
    """`eoh.BaseProblem`."""

    template_program = task_description = ""
    timeout: float = 40

    def __init__(self, timeout: float = 40, n_processes: int = 1) -> None:
        self.timeout, self.n_processes = timeout, n_processes

    def evaluate(self, code_string: str) -> object:
        from dgs_evaluators.foreign.inside.eoh import evaluate_with_template

        return evaluate_with_template(self, code_string)


@dataclass
class EvaluationResult:
    """`openevolve.evaluation_result.EvaluationResult`."""

    metrics: dict[str, Any]
    artifacts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> "EvaluationResult":
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics

    def has_artifacts(self) -> bool:
        return bool(self.artifacts)


_OFFERED: dict[type, tuple[str, ...]] = {
    Evaluation: ("llm4ad", "llm4ad.base", "llm4ad.base.evaluate"),
    BaseProblem: ("eoh", "eoh.problem"),
    EvaluationResult: ("openevolve", "openevolve.evaluation_result"),
}


class _TaskModules:
    """Finds `llm4ad.task.GROUP.TASK.MODULE` in the task's folder or a neighbour, at any depth."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not f"{name}.".startswith(_LLM4AD_TASKS):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """A name that is no file's stays an empty package, on the way to one that is."""
        parts = module.__name__.split(".")[2:]
        tails = [parts[start:] for start in range(len(parts))]
        neighbours = [tail for tail in tails if len(tail) > 1]
        # The first two parts are a group and a task, which may share its name with a module.
        for root, package, names in (
            (self._folder.parent, f"{PACKAGE}s", neighbours),
            (self._folder, PACKAGE, tails[2:]),
        ):
            for tail in names:
                if Path(root, *tail).with_suffix(".py").is_file():
                    found = ".".join((package, *tail))
                    own = found.replace(f"{PACKAGE}s.{self._folder.name}.", f"{PACKAGE}.")
                    sys.modules[module.__name__] = import_module(own)
                    return


def install(folder: Path) -> None:
    for kind, names in _OFFERED.items():
        for name in names:
            setattr(_package(name), kind.__name__, kind)
    _package(PACKAGE, folder)
    _package(f"{PACKAGE}s", folder.parent)
    sys.meta_path.insert(0, _TaskModules(folder))


def _package(name: str, *folders: Path) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__path__ = list(map(str, folders))
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module
